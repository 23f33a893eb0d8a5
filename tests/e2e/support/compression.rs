//! Content codings, for bodies of under 64 KiB.

pub fn gzip(bytes: &[u8]) -> Vec<u8> {
    const HEADER: [u8; 10] = [0x1f, 0x8b, 8, 0, 0, 0, 0, 0, 0, 0xff];
    let shift = |crc: u32, _| (crc >> 1) ^ ((crc & 1) * 0xedb8_8320);
    let crc = !bytes.iter().fold(!0, |crc, &byte| (0..8).fold(crc ^ u32::from(byte), shift));
    let length = u32::try_from(bytes.len()).unwrap();
    [&HEADER[..], &uncompressed_block(bytes), &crc.to_le_bytes(), &length.to_le_bytes()].concat()
}

/// The zlib format, which HTTP calls `deflate`.
pub fn deflate(bytes: &[u8]) -> Vec<u8> {
    const MODULUS: u32 = 65521;
    let (low, high) = bytes.iter().fold((1, 0), |(low, high), &byte| {
        let low = (low + u32::from(byte)) % MODULUS;
        (low, (high + low) % MODULUS)
    });
    [&[0x78, 1][..], &uncompressed_block(bytes), &(high << 16 | low).to_be_bytes()].concat()
}

fn uncompressed_block(bytes: &[u8]) -> Vec<u8> {
    let length = u16::try_from(bytes.len()).unwrap();
    [&[1][..], &length.to_le_bytes(), &(!length).to_le_bytes(), bytes].concat()
}
