//! Choices read from bytes, so that proptest and a fuzzer can both steer a check.

/// Once the bytes run out every choice is 0, which is always the plainest one.
pub struct Dice<'a>(pub &'a [u8]);

impl<'a> Dice<'a> {
    /// The text before a fuzz input's first zero byte, and the choices after it.
    #[allow(dead_code, reason = "only the fuzz targets call it")]
    pub fn after_text(input: &'a [u8]) -> (&'a [u8], Self) {
        let mut parts = input.splitn(2, |&byte| byte == 0);
        (parts.next().unwrap_or_default(), Self(parts.next().unwrap_or_default()))
    }

    pub fn is_spent(&self) -> bool {
        self.0.is_empty()
    }

    /// A number under `sides`.
    pub fn roll(&mut self, sides: usize) -> usize {
        let bytes = self.bytes(if sides > 256 { 3 } else { 1 });
        bytes.iter().fold(0, |number, &byte| number << 8 | usize::from(byte)) % sides
    }

    pub fn one_in(&mut self, sides: usize) -> bool {
        self.roll(sides) == sides - 1
    }

    pub fn pick<T: Clone>(&mut self, options: &[T]) -> T {
        options[self.roll(options.len())].clone()
    }

    pub fn bytes(&mut self, count: usize) -> &'a [u8] {
        let (taken, rest) = self.0.split_at(count.min(self.0.len()));
        self.0 = rest;
        taken
    }

    /// Cuts `whole` at up to `max_cuts` places. A piece may be empty.
    pub fn split<'b>(&mut self, whole: &'b [u8], max_cuts: usize) -> Vec<&'b [u8]> {
        let mut cuts: Vec<_> =
            (0..self.roll(max_cuts + 1)).map(|_| self.roll(whole.len() + 1)).collect();
        cuts.extend([0, whole.len()]);
        cuts.sort_unstable();
        cuts.windows(2).map(|cut| &whole[cut[0]..cut[1]]).collect()
    }
}
