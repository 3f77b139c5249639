//! Growing an allowlist until a logged run passes.
//!
//! Each logged exec is replayed, and each refusal gets the narrowest entry that lifts it. So the
//! policy itself decides what needs no entry: builtins, shells and the helpers of listed programs.
//! An entry is replayed under only the few grants that bear on it, so its cost does not grow with
//! the allowlist.

use std::collections::{BTreeMap, BTreeSet, HashMap};
use std::path::Path;

use anyhow::Result;
use execgate_policy::{Decision, MatchedRule, Policy, base_name, is_shell};
use jiff::Timestamp;

use crate::config::setup::Setup;
use crate::output::text::json_line;
use crate::store::audit::AuditEntry;

mod paths;

/// An entry that needs more grants than this waits for the end of the log.
const MAX_AT_ONCE: usize = 8;
const MAX_LOADED: usize = 256;
const ASK_ABOUT_EVERY_PROGRAM: &str =
    "version = 1\nshell = { mode = 'allowlist', packs = [] }\nactions.allowlist = 'ask'";

type Grants = BTreeSet<Grant>;

/// Something that the policy being written may say.
#[derive(Clone, Eq, Ord, PartialEq, PartialOrd)]
enum Grant {
    /// A name, path or path glob.
    Program(String),
    /// A path glob, for the children of one program.
    Under { parent: String, program: String },
    /// A rule of the default pack that the run broke.
    RuleOff(String),
}

pub struct Learner<'a> {
    setup: &'a Setup,
    grants: Grants,
    /// The policies of small sets of grants, since a run starts the same programs again and again.
    loaded: BTreeMap<Grants, Policy>,
    /// The grants that each process last needed. They can also admit what it becomes or starts: a
    /// script's interpreter, or the `cargo-clippy` of a `cargo clippy`.
    by_process: HashMap<u32, Grants>,
    /// Shell text that names many programs. Their own execs come first, and know their parents.
    postponed: Vec<AuditEntry>,
    /// When the run began; a file made since may have another name next time.
    start: Option<Timestamp>,
    /// The lines of the refusals that no grant lifts.
    refused: BTreeSet<String>,
}

/// The result.
pub struct Lesson {
    pub policy: String,
    /// The rules that had to be switched off.
    pub rules_off: Vec<String>,
    /// What the policy still refuses.
    pub refused: BTreeSet<String>,
}

impl<'a> Learner<'a> {
    pub fn new(setup: &'a Setup) -> Self {
        Self {
            setup,
            grants: Grants::new(),
            loaded: BTreeMap::new(),
            by_process: HashMap::new(),
            postponed: Vec::new(),
            start: None,
            refused: BTreeSet::new(),
        }
    }

    /// Takes the next allowed entry of the log.
    pub fn add(&mut self, entry: &AuditEntry) -> Result<()> {
        self.start.get_or_insert(entry.time);
        let of = |pid: Option<u32>| self.by_process.get(&pid?).cloned();
        let (own, inherited) = (of(entry.pid), of(entry.parent));
        let given: Grants = own.iter().chain(&inherited).flatten().cloned().collect();
        let mut grants = given.clone();
        if !self.admit(entry, &mut grants, given.len() + MAX_AT_ONCE)? {
            self.postponed.push(entry.clone());
        }
        let added: Grants = grants.difference(&given).cloned().collect();
        if let Some(pid) = entry.pid.filter(|_| !added.is_empty()) {
            self.by_process.insert(pid, added.clone());
        }
        self.grants.extend(added);
        Ok(())
    }

    pub fn finish(mut self) -> Result<Lesson> {
        for entry in std::mem::take(&mut self.postponed) {
            self.add_postponed(&entry)?;
        }
        let grants = self.grants;
        let rules_off = grants.iter().filter_map(|grant| match grant {
            Grant::RuleOff(rule) => Some(rule.clone()),
            Grant::Program(_) | Grant::Under { .. } => None,
        });
        Ok(Lesson {
            policy: write(&grants)?,
            rules_off: rules_off.collect(),
            refused: self.refused,
        })
    }

    /// A refusal names one missing program, but a policy that asks instead names them all at once.
    fn add_postponed(&mut self, entry: &AuditEntry) -> Result<()> {
        let asking = Policy::parse(ASK_ABOUT_EVERY_PROGRAM, "the learned policy")?;
        for question in entry.replay_questions(&asking, self.setup) {
            let usable =
                |grant: &Grant| matches!(grant, Grant::Program(_)) || self.grants.contains(grant);
            let grant = self.candidates(entry, &question).into_iter().find(usable);
            self.grants.extend(grant);
        }
        let every_program = Grants::from(["*", "/**"].map(|glob| Grant::Program(glob.into())));
        let mut grants = every_program.clone();
        self.admit(entry, &mut grants, usize::MAX)?;
        self.grants.extend(&grants - &every_program);
        Ok(())
    }

    /// Adds to `grants` until `entry` passes or cannot. False if that takes more than `limit`.
    fn admit(&mut self, entry: &AuditEntry, grants: &mut Grants, limit: usize) -> Result<bool> {
        let mut standing = self.refusal(entry, grants)?;
        while let Some(refusal) = standing {
            if grants.len() >= limit {
                return Ok(false);
            }
            let mut candidates = self.candidates(entry, &refusal).into_iter();
            standing = loop {
                let Some(grant) = candidates.find(|grant| !grants.contains(grant)) else {
                    self.refused.insert(refusal.to_string());
                    return Ok(true);
                };
                grants.insert(grant.clone());
                match self.refusal(entry, grants) {
                    Ok(next) if next.as_ref().is_none_or(|next| !is_same(next, &refusal)) => {
                        break next;
                    }
                    Ok(_) | Err(_) => grants.remove(&grant),
                };
            };
        }
        Ok(true)
    }

    /// What a policy of only these grants refuses of `entry`.
    fn refusal(&mut self, entry: &AuditEntry, grants: &Grants) -> Result<Option<Box<MatchedRule>>> {
        if !self.loaded.contains_key(grants) {
            if self.loaded.len() == MAX_LOADED {
                self.loaded.clear();
            }
            let policy = Policy::parse(&write(grants)?, "the learned policy")?;
            self.loaded.insert(grants.clone(), policy);
        }
        Ok(match entry.replay(&self.loaded[grants], self.setup) {
            Decision::Allow | Decision::Warn(_) => None,
            Decision::Ask(refusal) | Decision::Deny(refusal) => Some(refusal),
        })
    }

    /// The grants that might lift `refusal`, best first.
    fn candidates(&self, entry: &AuditEntry, refusal: &MatchedRule) -> Vec<Grant> {
        let Some(exact) = refusal.missing_entry.clone() else {
            return vec![Grant::RuleOff(refusal.rule.clone())];
        };
        let start = self.start.unwrap_or(entry.time);
        let program = paths::generalise(&exact, Path::new(&entry.workspace), start);
        let mut grants = Vec::new();
        if program != exact {
            grants.extend(starter(entry).map(|parent| Grant::Under {
                parent,
                program: program.clone(),
            }));
            grants.push(Grant::Program(program));
        }
        grants.push(Grant::Program(exact));
        grants.sort_by_key(|grant| !self.grants.contains(grant));
        grants
    }
}

/// Whether a grant left the refusal standing. Its location moves as the policy grows.
fn is_same(a: &MatchedRule, b: &MatchedRule) -> bool {
    (&a.rule, &a.argv, &a.span, a.in_text) == (&b.rule, &b.argv, &b.span, b.in_text)
}

/// The nearest ancestor that is not a shell.
fn starter(entry: &AuditEntry) -> Option<String> {
    let ancestors = entry.exec.as_ref()?.ancestors.iter();
    let mut names = ancestors.map(|ancestor| base_name(&ancestor.program));
    names.find(|name| !is_shell(name)).map(str::to_owned)
}

fn write(grants: &Grants) -> Result<String> {
    // A JSON string is a TOML string.
    let string = |text: &str| json_line(&text).map(|line| line.trim_end().to_owned());
    let (mut programs, mut tables, mut rules) = (String::new(), String::new(), String::new());
    for grant in grants {
        match grant {
            Grant::Program(program) => programs += &format!("  {},\n", string(program)?),
            Grant::RuleOff(rule) => rules += &format!("  {},\n", string(rule)?),
            Grant::Under { program, .. } if grants.contains(&Grant::Program(program.clone())) => {}
            Grant::Under { parent, program } => {
                let (program, parent) = (string(program)?, string(parent)?);
                tables += &format!("\n[[allow]]\nprogram = {program}\nparent = {parent}\n");
            }
        }
    }
    if !rules.is_empty() {
        rules = format!("# The run did what these rules refuse.\ndisabled_rules = [\n{rules}]\n");
    }
    Ok(format!(
        "# Written by `execgate learn`. Read it before you use it.\nversion = 1\n\n\
         [shell]\nmode = \"allowlist\"\nallowed_commands = [\n{programs}]\n{rules}{tables}"
    ))
}
