//! How long a caller waits for a call, and so when its command has to become a job.
//! `data/clients.toml` holds the times, and explains the fields.

use std::str::FromStr;
use std::sync::LazyLock;
use std::time::Duration;
use std::{env, fmt};

use serde::Deserialize;
use serde_json::{Map, Value};

use super::data::built_in;

/// A call returns a sixth of its time-out early, and at most this much.
const MARGIN: Duration = Duration::from_secs(10);
/// However patient a harness is, its model should not be stuck for longer unless it asks to be.
const LONGEST_USUAL: Duration = Duration::from_secs(300).saturating_add(MARGIN);

static TABLE: LazyLock<ClientTable> = LazyLock::new(|| built_in!("clients"));

#[derive(Deserialize)]
struct ClientTable {
    shell_seconds: u64,
    mcp_seconds: u64,
    client: Vec<Client>,
}

#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
struct Client {
    name: String,
    variable: Option<String>,
    shell: Option<UsualTimeout>,
    timeout_argument: Option<String>,
    background: Map<String, Value>,
    hides_background: bool,
    mcp_client: Option<String>,
    mcp: Option<UsualTimeout>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct UsualTimeout {
    seconds: u64,
    variable: Option<String>,
}

impl UsualTimeout {
    fn get(&self) -> Duration {
        let set = self.variable.as_ref().and_then(|name| env::var(name).ok());
        let set = set.and_then(|text| from_millis(text.trim().parse().ok()?));
        (set.unwrap_or(Duration::from_secs(self.seconds))).min(LONGEST_USUAL)
    }
}

fn from_millis(millis: f64) -> Option<Duration> {
    let timeout = Duration::try_from_secs_f64(millis / 1000.0).ok();
    timeout.filter(|timeout| !timeout.is_zero())
}

fn shortly_before(timeout: Duration) -> Duration {
    timeout - MARGIN.min(timeout / 6)
}

fn client_named(harness: &str) -> Option<&'static Client> {
    TABLE.client.iter().find(|client| client.name == harness)
}

/// Whether the model can ask this harness to run a command in the background.
pub fn has_background_calls(harness: &str) -> bool {
    client_named(harness).is_some_and(|client| !client.background.is_empty())
}

/// How long an MCP tool may take to answer the client with this name.
pub fn mcp_threshold(client_name: Option<&str>) -> Duration {
    let mut listed = TABLE.client.iter().filter(|one| one.mcp_client.is_some());
    let client = listed.find(|one| one.mcp_client.as_deref() == client_name);
    let timeout = client.and_then(|client| Some(client.mcp.as_ref()?.get()));
    shortly_before(timeout.unwrap_or(Duration::from_secs(TABLE.mcp_seconds)))
}

/// How long a harness waits for one shell call. The least patient comes first.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum CallerWait {
    For(Duration),
    /// It does not give up.
    Endless,
    /// The harness runs the call in its own background.
    Background,
}

impl CallerWait {
    /// For a call to this harness's shell tool that says nothing of it.
    pub fn usual(harness: &str) -> Self {
        client_named(harness).map_or_else(Self::of_stranger, Self::of_client)
    }

    /// What the model has asked for, in the arguments of this harness's shell tool.
    pub fn asked(harness: &str, arguments: &Value) -> Option<Self> {
        let client = client_named(harness)?;
        // Models also write "true" for true.
        let text = |value: &Value| value.to_string().replace('"', "");
        let is_given = |(name, value): (&String, _)| text(&arguments[name]) == text(value);
        if client.background.iter().any(is_given) {
            return Some(Self::Background);
        }
        let millis = text(&arguments[client.timeout_argument.as_ref()?]);
        from_millis(millis.parse().ok()?).map(Self::For)
    }

    /// For a shell that has only its variables to go by. One harness may run inside another.
    pub fn from_environment() -> Self {
        let is_around = |client: &&Client| client.variable.as_ref().and_then(env::var_os).is_some();
        let wait = |client: &Client| match client.hides_background {
            true => Self::Endless,
            false => Self::of_client(client),
        };
        let waits = TABLE.client.iter().filter(is_around).map(wait);
        waits.min().unwrap_or_else(Self::of_stranger)
    }

    fn of_client(client: &Client) -> Self {
        (client.shell.as_ref()).map_or(Self::Endless, |usual| Self::For(usual.get()))
    }

    fn of_stranger() -> Self {
        Self::For(Duration::from_secs(TABLE.shell_seconds))
    }

    /// When the call becomes a job, if ever. `written` is the policy's threshold or the option's.
    pub fn threshold(self, written: Option<Duration>) -> Option<Duration> {
        match self {
            Self::For(timeout) => written.or(Some(shortly_before(timeout))),
            Self::Endless => written,
            Self::Background => None,
        }
    }
}

impl fmt::Display for CallerWait {
    fn fmt(&self, f: &mut fmt::Formatter) -> fmt::Result {
        match self {
            Self::For(timeout) => timeout.as_secs_f64().fmt(f),
            Self::Endless => f.write_str("endless"),
            Self::Background => f.write_str("background"),
        }
    }
}

impl FromStr for CallerWait {
    type Err = &'static str;

    fn from_str(text: &str) -> Result<Self, Self::Err> {
        match text {
            "endless" => Ok(Self::Endless),
            "background" => Ok(Self::Background),
            seconds => (seconds.parse().ok())
                .and_then(|seconds| Duration::try_from_secs_f64(seconds).ok())
                .map(Self::For)
                .ok_or("expected a number of seconds, `endless` or `background`"),
        }
    }
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;

    #[test]
    fn a_shell_call_returns_before_its_harness_gives_up() {
        for (harness, arguments, seconds) in [
            ("opencode", json!({}), Some(110)),
            ("opencode", json!({"timeout": 600_000}), Some(590)),
            ("opencode", json!({"timeout": "30000"}), Some(25)),
            ("opencode", json!({"timeout": -1}), Some(110)),
            ("opencode", json!(null), Some(110)),
            ("gemini", json!({"is_background": false}), Some(290)),
            ("claude", json!({"run_in_background": "true"}), None),
            ("codex", json!({}), None),
            ("unknown", json!({}), Some(110)),
        ] {
            let wait = CallerWait::asked(harness, &arguments).unwrap_or(CallerWait::usual(harness));
            assert_eq!(wait.to_string().parse(), Ok(wait));
            let expected = seconds.map(Duration::from_secs);
            assert_eq!(wait.threshold(None), expected, "{harness} {arguments}");
        }
    }

    #[test]
    fn an_mcp_tool_returns_before_its_client_gives_up() {
        for (client, seconds) in [
            (None, 50),
            (Some("example-client"), 50),
            (Some("codex-mcp-client"), 50),
            (Some("gemini-cli-mcp-client"), 300),
        ] {
            assert_eq!(mcp_threshold(client).as_secs(), seconds, "{client:?}");
        }
    }
}
