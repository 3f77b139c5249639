//! A loaded policy, and the questions that it answers.

use std::path::Path;

use sha2::{Digest, Sha256};

use super::asking;
use super::defaults::DEFAULT_PACKS;
use super::error::{Lines, LoadError};
use super::file::{BUILTIN, FileRole};
use super::include;
use super::lint::{self, Finding};
use super::merge;
use super::packs::chosen_names;
use super::source::Source;
use super::summary::{self, RuleSummary};
use crate::engine::hidden::{self, Exposure, HiddenFiles};
use crate::engine::{command, exec, file_change, signal};
use crate::model::{
    Action, AskedInvocation, AskingTerms, CommandDecision, Context, Decision, FileChange,
    MatchedRule, Settings,
};
use crate::rules::files::FileAccess;
use crate::rules::index::IndexedRule;
use crate::rules::layer::Layer;

/// Which `kill(2)` calls by shells a policy could refuse.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum WatchedSignals {
    /// None.
    None,
    /// Those to pid -1.
    ToEveryone,
    /// Any.
    All,
}

/// One or more policy files, ready to judge.
#[derive(Debug)]
pub struct Policy {
    sources: Vec<Source>,
    hash: String,
    settings: Settings,
    layers: Vec<Layer>,
    /// One for each layer.
    terms: Vec<AskingTerms>,
    /// For each layer, its position in `sources` and its role.
    origins: Vec<(usize, FileRole)>,
    /// The default packs that no file has.
    lacking: Vec<&'static str>,
}

impl Policy {
    /// A short, commented policy to start from.
    pub const STARTER: &str = include_str!("../../data/starter.toml");
    /// The JSON Schema of a policy file, for editors.
    pub const SCHEMA: &str = include_str!("../../policy.schema.json");

    /// Loads one file. `name` is what errors and refusals call it.
    pub fn parse(text: &str, name: &str) -> Result<Self, LoadError> {
        Self::from_sources(&[Source {
            name: name.into(),
            text: text.into(),
        }])
    }

    /// The policy that applies when there is no file. It is the same as a file that says only `version = 1`.
    pub fn builtin() -> Self {
        Self::parse(BUILTIN, "built-in policy").expect("the built-in policy is tested")
    }

    /// Loads several files as layers. The strictest decision of any of them stands. Settings merge toward the
    /// stricter, and the later file wins where neither is stricter. No files means [`Self::builtin`].
    ///
    /// A file is followed by those that it includes, as [`Source::with_includes`] lists them. Any
    /// other file named [`crate::PROJECT_FILE`], but for the first, can only tighten.
    pub fn from_sources(sources: &[Source]) -> Result<Self, LoadError> {
        if sources.is_empty() {
            return Ok(Self::builtin());
        }
        let (mut files, mut layers, mut origins) = (Vec::new(), Vec::new(), Vec::new());
        for (position, mut file) in include::read_all(sources)? {
            let lines = Lines::of(&sources[position]);
            layers.push(Layer::new(&mut file, &lines)?);
            origins.push((position, file.role));
            files.push((file, lines));
        }
        let mut digest = Sha256::new();
        for (position, source) in sources.iter().enumerate() {
            digest.update(if position == 0 { "" } else { "\0" });
            digest.update(&source.text);
        }
        let hash = digest
            .finalize()
            .into_iter()
            .map(|byte| format!("{byte:02x}"))
            .collect();
        let settings = merge::settings(&files)?;
        let chosen = Vec::from_iter(files.iter().flat_map(|(file, _)| chosen_names(file)));
        let defaults = DEFAULT_PACKS.always.keys().map(String::as_str);
        let mut policy = Self {
            sources: sources.to_vec(),
            hash,
            terms: asking::terms(&files, &settings),
            settings,
            layers,
            origins,
            lacking: defaults.filter(|pack| !chosen.contains(pack)).collect(),
        };
        if !policy.settings.undo.enabled {
            policy.expect_nothing_kept();
        }
        Ok(policy)
    }

    /// Makes it the policy for commands whose changes cannot be undone, as under a plain hook. The
    /// default packs then also ask before work is thrown away.
    pub fn expect_nothing_kept(&mut self) {
        self.layers.iter_mut().for_each(Layer::wake_dormant_rules);
    }

    /// The packs that the built-in policy has, and none of this one's files.
    pub fn lacking_packs(&self) -> &[&'static str] {
        &self.lacking
    }

    /// The files that it was loaded from.
    pub fn sources(&self) -> &[Source] {
        &self.sources
    }

    /// The SHA-256 of its files' text, with a NUL between files, in hex.
    pub fn hash(&self) -> &str {
        &self.hash
    }

    /// Everything that is not a rule.
    pub fn settings(&self) -> &Settings {
        &self.settings
    }

    /// Decides on something that a process is about to do. For an exec that takes in the script of
    /// a shell's `-c`. Nothing is deferred, because what is still unknown will come as a later exec.
    pub fn decide(&self, action: &Action, context: &Context) -> Decision {
        let decide = |layers: &[Layer]| match *action {
            Action::Exec(program) => exec::decide(layers, program, context),
            Action::Signal { signal, target } => {
                let argv = ["kill".to_owned(), format!("-{signal}"), target.to_string()];
                exec::decide_signal(layers, &argv.map(Into::into), context)
            }
            Action::HarmfulSignal(sent) => signal::decide(layers, sent, context),
            Action::FileChange(change) => file_change::decide(layers, change, context),
        };
        let mut decision = decide(&self.layers);
        let whole = |rule: &MatchedRule| {
            let words = match action {
                Action::Exec(program) => program.argv.to_vec(),
                Action::Signal { .. } | Action::HarmfulSignal(_) | Action::FileChange(_) => {
                    asking::words_of(rule)
                }
            };
            AskedInvocation::new(&rule.rule, &rule.message, words, context.host.cwd())
        };
        asking::complete(
            &mut decision,
            (&self.layers, &self.terms),
            decide,
            whole,
            context.host,
        );
        decision
    }

    /// The static check: decides on a submitted command before any of it runs.
    pub fn decide_command(&self, command: &str, context: &Context) -> CommandDecision {
        self.decide_text(command, self.settings.use_shell, context)
    }

    /// The same for text that somebody else gives to a shell, whatever `use_shell` says.
    pub fn decide_shell_text(&self, text: &str, context: &Context) -> CommandDecision {
        self.decide_text(text, true, context)
    }

    fn decide_text(&self, command: &str, use_shell: bool, context: &Context) -> CommandDecision {
        let decide = |layers: &[Layer]| command::decide(layers, command, use_shell, context);
        let mut decided = decide(&self.layers);
        asking::complete(
            &mut decided.decision,
            (&self.layers, &self.terms),
            |layers| decide(layers).decision,
            |rule| AskedInvocation::new(&rule.rule, &rule.message, vec![command.into()], None),
            context.host,
        );
        decided
    }

    /// Decides on a call of a harness's file tool, by the rules that are only about files.
    /// `path` is absolute.
    pub fn decide_file_tool(&self, access: FileAccess, path: &Path, context: &Context) -> Decision {
        let decide =
            |layers: &[Layer]| file_change::decide_tool(layers, access, (path, false), context);
        self.decide_on_file(decide, context)
    }

    /// The same for a tool that reads all that is below `path`, with no gate to keep it from hidden files.
    pub fn decide_search_tool(&self, path: &Path, context: &Context) -> Decision {
        let decide = |layers: &[Layer]| {
            file_change::decide_tool(layers, FileAccess::Read, (path, true), context)
        };
        self.decide_on_file(decide, context)
    }

    /// Whether it has `[files] hide`, so that reads have to be decided on.
    pub fn hides_files(&self) -> bool {
        self.layers.iter().any(|it| !it.hidden.entries.is_empty())
    }

    /// Whether `[files] hide` names `path`, which is absolute and has its folders resolved. The file
    /// need not exist.
    pub fn is_hidden(&self, path: &Path, context: &Context) -> bool {
        let file = FileChange::new(path, false);
        (self.layers.iter()).any(|it| !it.hidden.forbidding(&file, context).is_empty())
    }

    /// Looks for the files that it hides, among at most `most` entries for each glob.
    pub fn hidden_files(&self, most: usize, context: &Context) -> HiddenFiles {
        HiddenFiles::new(&self.layers, most, context)
    }

    /// Decides on a process's way to a file's content. `hidden` is from [`Self::hidden_files`].
    pub fn decide_exposure(
        &self,
        hidden: &HiddenFiles,
        exposure: Exposure,
        context: &Context,
    ) -> Decision {
        let decide =
            |layers: &[Layer]| hidden::decide(layers, (&self.layers, hidden), exposure, context);
        self.decide_on_file(decide, context)
    }

    fn decide_on_file(&self, decide: impl Fn(&[Layer]) -> Decision, context: &Context) -> Decision {
        let mut decision = decide(&self.layers);
        let whole = |rule: &MatchedRule| {
            AskedInvocation::new(&rule.rule, &rule.message, asking::words_of(rule), None)
        };
        asking::complete(
            &mut decision,
            (&self.layers, &self.terms),
            decide,
            whole,
            context.host,
        );
        decision
    }

    /// Whether [`Self::decide_file_tool`] has any rule to apply.
    pub fn has_file_rules(&self) -> bool {
        let mut rules = self.layers.iter().flat_map(|layer| layer.rules.on_files());
        rules.next().is_some() || self.hides_files()
    }

    /// Whether a blocklist entry or a rule names this program. For a pattern, any word of it counts.
    pub fn guards(&self, name: &str) -> bool {
        // Every file on PATH is asked about, for the index of programs.
        let is_lower = |byte: u8| byte.is_ascii() && !byte.is_ascii_uppercase();
        let lowered = (!name.bytes().all(is_lower)).then(|| name.to_lowercase());
        let name = lowered.as_deref().unwrap_or(name);
        self.layers.iter().any(|layer| {
            layer.blocked.contains_key(name)
                || layer.patterns.words.contains(name)
                || layer.rules.naming(name).next().is_some()
        })
    }

    /// Makes it the policy of a plain hook. No gate will see a signal, so `pkill` goes by its text.
    pub fn expect_no_gate(&mut self) {
        self.layers.iter_mut().for_each(|it| it.is_ungated = true);
    }

    /// Whether it can refuse an [`Action::HarmfulSignal`].
    pub fn guards_processes(&self) -> bool {
        self.layers.iter().any(|it| signal::reason_in(it).is_some())
    }

    /// Which signals have to be decided on, each as an [`Action::Signal`].
    pub fn watched_signals(&self) -> WatchedSignals {
        let of_layer = |layer: &Layer| {
            let rules = layer
                .rules
                .naming("kill")
                .map(|index| match layer.rules.all[index] {
                    IndexedRule::Packed(_) => WatchedSignals::ToEveryone,
                    IndexedRule::Own(_) => WatchedSignals::All,
                });
            let is_listed =
                layer.blocked.contains_key("kill") || layer.patterns.words.contains("kill");
            rules.chain(is_listed.then_some(WatchedSignals::All)).max()
        };
        self.layers
            .iter()
            .filter_map(of_layer)
            .max()
            .unwrap_or(WatchedSignals::None)
    }

    /// Runs each rule's examples, and looks for entries that cannot match or would break builds.
    pub fn lint(&self) -> Vec<Finding> {
        let of_file = |(source, role, layer)| lint::findings(source, role, layer, &self.layers);
        self.files().flat_map(of_file).collect()
    }

    /// Every rule and list entry, file by file.
    pub fn rules(&self) -> Vec<RuleSummary> {
        let of_file = |(source, _, layer)| summary::of_layer(source, layer);
        self.files().flat_map(of_file).collect()
    }

    /// The files that a project's own [`crate::PROJECT_FILE`] added.
    pub fn project_sources(&self) -> impl Iterator<Item = &Source> {
        let of_project = self
            .files()
            .filter(|(_, role, _)| *role == FileRole::Project);
        of_project.map(|(source, ..)| source)
    }

    /// Each layer with its file, in the order of the sources.
    fn files(&self) -> impl Iterator<Item = (&Source, FileRole, &Layer)> {
        let mut all: Vec<_> = self.origins.iter().zip(&self.layers).collect();
        all.sort_by_key(|((position, _), _)| position);
        (all.into_iter()).map(|(&(position, role), layer)| (&self.sources[position], role, layer))
    }

    /// The first layer's decision on a command, in the place where examples are judged.
    #[cfg(feature = "import")]
    pub(crate) fn try_example(&self, command: &str) -> Decision {
        lint::try_out(command, None, &self.layers[0], None)
    }
}
