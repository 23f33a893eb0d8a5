//! What a client declares of itself, in the form that the bridge keeps and sends on.

use std::borrow::Cow;

use crate::protocol::error::excerpt;
use crate::protocol::json::{self, Json, Member, Pieces};
use crate::protocol::meta::UNCARRIED_EXTENSIONS;

#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct Declaration {
    /// A JSON object, or empty.
    pub client_info: String,
    /// The members of the capabilities that pass through.
    pub capabilities: String,
    pub inputs: Inputs,
}

/// The requests that a client can answer.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Inputs {
    pub roots: bool,
    pub sampling: Option<Sampling>,
    pub elicitation: Option<Elicitation>,
}

#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Sampling {
    pub context: bool,
    pub tools: bool,
}

/// A client that declares neither mode supports forms.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub struct Elicitation {
    pub form: bool,
    pub url: bool,
}

/// Capabilities that are not passed on as they came. The first three become the [`Inputs`].
const NOT_PASSED: [&str; 4] = ["roots", "sampling", "elicitation", "tasks"];
/// Capabilities that are maps from a name to its settings.
const GROUPS: [&str; 2] = ["experimental", "extensions"];

impl Inputs {
    /// Some clients declare more than their revision has, and do serve it.
    fn of(declared: [Option<Json<'_>>; 3]) -> Self {
        let [roots, sampling, elicitation] =
            declared.map(|value| value.filter(|value| value.is_object()));
        let has =
            |capability: Json<'_>, option| capability.get(option).is_some_and(Json::is_object);
        Self {
            roots: roots.is_some(),
            sampling: sampling.map(|sampling| Sampling {
                context: has(sampling, "context"),
                tools: has(sampling, "tools"),
            }),
            elicitation: elicitation.map(|elicitation| Elicitation {
                form: has(elicitation, "form"),
                url: has(elicitation, "url"),
            }),
        }
    }

    pub fn any(self) -> bool {
        self != Self::default()
    }

    pub fn samples_with_tools(self) -> bool {
        self.sampling.is_some_and(|sampling| sampling.tools)
    }

    pub fn elicits_by_form(self) -> bool {
        self.elicitation.is_some_and(|modes| modes.form || !modes.url)
    }

    pub fn elicits_by_url(self) -> bool {
        self.elicitation.is_some_and(|modes| modes.url)
    }

    fn add_to(self, capabilities: &mut Pieces) {
        let mut add = |capability, options: &[(&str, bool)]| {
            let mut declared = Pieces::default();
            for (option, _) in options.iter().filter(|(_, is_declared)| *is_declared) {
                declared.member(option, "{}");
            }
            capabilities.member(capability, &declared.object());
        };
        if self.roots {
            add("roots", &[]);
        }
        if let Some(Sampling { context, tools }) = self.sampling {
            add("sampling", &[("context", context), ("tools", tools)]);
        }
        if let Some(Elicitation { form, url }) = self.elicitation {
            add("elicitation", &[("form", form), ("url", url)]);
        }
    }
}

impl Declaration {
    /// To fit `budget` bytes, it gives up icons and descriptions, then any client info over
    /// half the budget, then the largest capability settings, and last those capabilities.
    pub fn new(info: Option<Json<'_>>, capabilities: Option<Json<'_>>, budget: usize) -> Self {
        let (mut settings, inputs) = capabilities.map(settings_and_inputs).unwrap_or_default();
        let mut settings_bytes: usize = settings.iter().map(Setting::bytes).sum();
        let info = info.filter(|info| info.is_object());
        let mut client_info = Cow::Borrowed(info.map_or("", Json::raw));
        let room = |client_info: &str| budget.saturating_sub(client_info.len() + GROUP_BYTES);
        if let Some(info) = info.filter(|_| settings_bytes >= room(&client_info)) {
            client_info = without_ornaments(info).into();
            if client_info.len() > budget / 2 {
                client_info = name_and_version(info, budget / 2).into();
            }
        }
        let room = room(&client_info);
        if settings_bytes > room {
            let mut by_size: Vec<_> = settings.iter_mut().collect();
            by_size.sort_by_key(|setting| usize::MAX - setting.bytes());
            for shrunk in [Some("{}"), None] {
                for setting in &mut by_size {
                    if settings_bytes > room {
                        settings_bytes -= setting.bytes();
                        setting.value = shrunk;
                        settings_bytes += setting.bytes();
                    }
                }
            }
        }
        let inputs = Inputs::of(inputs);
        Self { client_info: client_info.into_owned(), capabilities: members(&settings), inputs }
    }

    /// The capabilities as a JSON object. `with_inputs` includes roots, sampling and elicitation.
    pub fn capabilities(&self, with_inputs: bool) -> String {
        let mut capabilities = Pieces::default();
        capabilities.push(&self.capabilities);
        if with_inputs {
            self.inputs.add_to(&mut capabilities);
        }
        capabilities.object()
    }
}

/// The bytes that the names and braces of both [`GROUPS`] take.
const GROUP_BYTES: usize = 36;

struct Setting<'a> {
    group: Option<&'static str>,
    /// The key and its colon.
    label: &'a str,
    value: Option<&'a str>,
}

impl<'a> Setting<'a> {
    fn new(group: Option<&'static str>, member: &Member<'a>) -> Self {
        let value = member.value.raw();
        Self {
            group,
            label: member.raw().get(..member.raw().len() - value.len()).unwrap_or_default(),
            value: Some(value),
        }
    }

    fn bytes(&self) -> usize {
        self.value.map_or(0, |value| self.label.len() + value.len() + 1)
    }
}

fn settings_and_inputs(capabilities: Json<'_>) -> (Vec<Setting<'_>>, [Option<Json<'_>>; 3]) {
    // No budget has room for more than this, even if each is reduced to `{}`.
    const MAX_SETTINGS: usize = 1024;
    let (mut settings, mut inputs) = (Vec::new(), [None; 3]);
    for capability in capabilities.members() {
        if let Some(position) = capability.key.position_in(&NOT_PASSED) {
            if let Some(input @ None) = inputs.get_mut(position) {
                *input = Some(capability.value);
            }
            continue;
        }
        let room = MAX_SETTINGS - settings.len();
        if room == 0 || !capability.value.is_object() {
            continue;
        }
        match capability.key.position_in(&GROUPS).and_then(|group| GROUPS.get(group).copied()) {
            None => settings.push(Setting::new(None, &capability)),
            group => {
                let passed = capability
                    .value
                    .members()
                    .filter(|each| !each.key.is_in(&UNCARRIED_EXTENSIONS));
                settings.extend(passed.take(room).map(|each| Setting::new(group, &each)));
            }
        }
    }
    (settings, inputs)
}

fn members(settings: &[Setting<'_>]) -> String {
    let of_group = |group| {
        let mut members = Pieces::default();
        for setting in settings.iter().filter(|setting| setting.group == group) {
            members.push(
                &setting.value.map(|value| [setting.label, value].concat()).unwrap_or_default(),
            );
        }
        members
    };
    let mut all = of_group(None);
    for group in GROUPS {
        if let members = of_group(Some(group))
            && !members.as_str().is_empty()
        {
            all.member(group, &members.object());
        }
    }
    all.as_str().to_owned()
}

fn without_ornaments(info: Json<'_>) -> String {
    let mut splice = json::Splice::new(info);
    splice.remove(info, &["icons", "description"]);
    splice.finish()
}

fn name_and_version(info: Json<'_>, budget: usize) -> String {
    let mut short = Pieces::default();
    for key in ["name", "version"] {
        let mut text =
            excerpt(&info.get(key).and_then(Json::as_str).unwrap_or_default()).to_owned();
        while json::quote(&text).len() > budget.saturating_sub(24) / 2 && text.pop().is_some() {}
        short.member(key, &json::quote(&text));
    }
    short.object()
}
