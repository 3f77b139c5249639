//! `execgate hook`: answer a harness's hook, or set that up.

use std::io::{self, Write};
use std::path::PathBuf;
use std::time::Duration;

use anyhow::Context;
use clap::builder::{PossibleValuesParser, TypedValueParser};
use clap::error::ErrorKind;
use clap::{ArgMatches, Args, Command, FromArgMatches, Subcommand};
use execgate_policy::printable;
use serde::Serialize;

use crate::config::setup::{CommonOptions, Setup};
use crate::config::this_program;
use crate::integrations::hook::install::{self, HookCalls};
use crate::integrations::hook::{self, Harness, HookOptions, HookReply};
use crate::output::printer::{StrictStream, print, warn};
use crate::output::text::json_line;

/// The one failing status that every harness takes for a denial.
pub const DENIED: u8 = 2;
/// An installed hook is given ten minutes.
const INSTALLED_WAIT: &str = "--wait=540";
const REWRITE_NOTE: &str = "the harness will see `execgate shim ...`, so its own rules that allow \
    particular commands stop matching and it may ask more often; `execgate run` leaves them working";
const PLAIN_NOTE: &str = "A plain hook keeps nothing for `execgate undo`. To keep what commands \
    destroy, add --rewrite or start the agent with `execgate run`. Until then, a policy \
    with no `packs` has the pack `discard`, which asks before the git commands that throw work away.";

#[derive(Args)]
pub struct HookArgs {
    #[command(subcommand)]
    action: HookAction,
}

#[derive(Subcommand)]
enum HookAction {
    #[command(flatten)]
    Answer(HarnessVerb),
    /// Add the hook, with these options, to a harness's settings
    Install {
        #[command(flatten)]
        place: SettingsChoice,
        #[command(flatten)]
        checking: Checking,
    },
    /// Take the hook out of a harness's settings
    Uninstall {
        #[command(flatten)]
        place: SettingsChoice,
        /// Print the result as JSON
        #[arg(long)]
        json: bool,
    },
}

/// `hook NAME`, for each harness in the data.
struct HarnessVerb(&'static Harness, Answering);

#[derive(Args)]
struct Answering {
    #[command(flatten)]
    checking: Checking,
    /// Answer the event after a tool: mask its result, and tell the agent if it destroyed much
    #[arg(long)]
    after: bool,
    /// Answer the event before a prompt: mark it as prompt-N, for `undo --to`
    #[arg(long, conflicts_with = "after")]
    prompt: bool,
    /// Tells the hook that `run` adds from an installed one
    #[arg(long, hide = true)]
    added: bool,
    /// How long a person may take to answer; keep it well under the harness's time-out for the hook
    #[arg(long, value_name = "SECONDS", default_value_t = 10)]
    wait: u32,
}

#[derive(Args)]
struct Checking {
    /// Rewrite each command to run under the gate
    #[arg(long)]
    rewrite: bool,
    #[command(flatten)]
    options: CommonOptions,
}

#[derive(Args)]
struct SettingsChoice {
    /// The harness whose settings to edit
    #[arg(value_parser = harness_names())]
    harness: &'static Harness,
    /// Edit the settings of the project in the current folder, not the user's
    #[arg(long)]
    project: bool,
    /// Edit this settings file
    #[arg(long, value_name = "FILE", conflicts_with = "project")]
    settings: Option<PathBuf>,
}

#[derive(Serialize)]
struct EditedSettings {
    file: String,
    changed: bool,
}

fn harness_names() -> impl TypedValueParser<Value = &'static Harness> {
    PossibleValuesParser::new(Harness::all().iter().map(|harness| &*harness.name))
        .try_map(|name| Harness::named(&name).ok_or("no such harness"))
}

impl Subcommand for HarnessVerb {
    fn augment_subcommands(hook: Command) -> Command {
        hook.subcommands(Harness::all().iter().map(|harness| {
            let (event, title) = (&harness.before[0].name, &harness.title);
            Command::new(&*harness.name)
                .about(format!("Answer a {event} event of {title}"))
                .defer(Answering::augment_args)
        }))
    }

    fn augment_subcommands_for_update(hook: Command) -> Command {
        Self::augment_subcommands(hook)
    }

    fn has_subcommand(name: &str) -> bool {
        Harness::named(name).is_some()
    }
}

impl FromArgMatches for HarnessVerb {
    fn from_arg_matches(matches: &ArgMatches) -> Result<Self, clap::Error> {
        let chosen = matches.subcommand();
        let (harness, options) = chosen
            .and_then(|(name, options)| Some((Harness::named(name)?, options)))
            .ok_or_else(|| clap::Error::new(ErrorKind::InvalidSubcommand))?;
        Ok(Self(harness, Answering::from_arg_matches(options)?))
    }

    fn update_from_arg_matches(&mut self, matches: &ArgMatches) -> Result<(), clap::Error> {
        Self::from_arg_matches(matches).map(|verb| *self = verb)
    }
}

pub fn main(args: HookArgs) -> anyhow::Result<u8> {
    match args.action {
        HookAction::Answer(HarnessVerb(harness, answering)) => Ok(answer(harness, answering)),
        HookAction::Install { place, checking } => {
            let harness = place.harness;
            let calls = hook_calls(harness, &checking)?;
            edit(place, Some(&calls), checking.options.json)?;
            if checking.rewrite {
                warn(REWRITE_NOTE);
                harness.rewrite_note.iter().for_each(|note| warn(note));
            }
            Ok(0)
        }
        HookAction::Uninstall { place, json } => edit(place, None, json).map(|()| 0),
    }
}

fn answer(harness: &'static Harness, answering: Answering) -> u8 {
    let Checking { rewrite, options } = answering.checking;
    let options = HookOptions {
        common: options,
        is_rewriting: rewrite,
        is_added: answering.added,
        wait: Duration::from_secs(answering.wait.into()),
    };
    if answering.prompt {
        hook::mark_prompt(harness, options);
        return 0;
    }
    let reply = match answering.after {
        true => hook::reply_after(harness, options).context("cannot search the result for secrets"),
        false => Ok(hook::reply_before(harness, options)),
    };
    match reply.and_then(write_reply) {
        Ok(()) => 0,
        Err(error) => {
            warn(&format!("blocked: {error:#}"));
            DENIED
        }
    }
}

fn write_reply(reply: Option<HookReply>) -> anyhow::Result<()> {
    let line = reply.as_ref().map(json_line).transpose()?;
    StrictStream(io::stdout())
        .write_all(line.unwrap_or_default().as_bytes())
        .context("cannot write the reply")
}

fn hook_calls(harness: &Harness, checking: &Checking) -> anyhow::Result<HookCalls> {
    // A hook with a broken policy would deny everything.
    Setup::load(&checking.options)?;
    let mut words = vec![this_program::path()?, "hook".into(), harness.name.clone()];
    words.extend(this_program::flags(&checking.options)?);
    let with = |flags: &[&str]| {
        words
            .iter()
            .cloned()
            .chain(flags.iter().map(|&flag| flag.into()))
            .collect()
    };
    Ok(HookCalls {
        before: Some(match checking.rewrite {
            true => with(&["--rewrite"]),
            false => with(&[INSTALLED_WAIT]),
        }),
        after: with(&["--after"]),
        prompt: match checking.rewrite {
            true => with(&["--prompt", "--rewrite"]),
            false => with(&["--prompt"]),
        },
        is_rewriting: checking.rewrite,
        is_added: false,
    })
}

fn edit(place: SettingsChoice, calls: Option<&HookCalls>, as_json: bool) -> anyhow::Result<()> {
    let harness = place.harness;
    let file = (place.settings).map_or_else(|| install::file(harness, place.project), Ok)?;
    let name = printable(&file.to_string_lossy());
    let changed =
        install::set_hooks(harness, &file, calls).with_context(|| format!("cannot edit {name}"))?;
    if as_json {
        let file = file.to_string_lossy().into_owned();
        return print(&json_line(&EditedSettings { file, changed })?);
    }
    let mut lines = vec![match (calls.is_some(), changed) {
        (true, true) => format!("Installed the hook in {name}."),
        (true, false) => format!("The hook is already in {name}."),
        (false, true) => format!("Removed the hook from {name}."),
        (false, false) => format!("The hook is not in {name}."),
    }];
    if let Some(calls) = calls {
        lines.extend(harness.note.clone());
        lines.extend((!calls.is_rewriting).then(|| PLAIN_NOTE.to_owned()));
    }
    print(&(lines.join("\n") + "\n"))
}
