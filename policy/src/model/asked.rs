//! What a person is asked about.

use std::ffi::OsString;
use std::path::PathBuf;
use std::time::Duration;

use super::host::Variables;
use super::settings::Unattended;

/// One invocation that matched one file's asking rule, with its words as bytes.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct AskedInvocation {
    /// The rule's id.
    pub rule: String,
    /// The rule's message.
    pub message: String,
    /// Its words. For a command on another host, those of the local program that carries it.
    pub words: Vec<OsString>,
    /// Where it runs or, if the text leaves that open, where the text starts.
    pub folder: Option<PathBuf>,
    /// The shell text around it, if no exec will show what the rule matched, as with piped SQL.
    pub text: Option<OsString>,
    /// The variables that choose what it acts on, such as `PGHOST`.
    pub variables: Variables,
    /// How sure it is to start with just those.
    pub foresight: Foresight,
    /// False if an exec will show words or a folder that the text leaves open.
    pub is_exact: bool,
    /// Whether it stands in a loop.
    pub may_repeat: bool,
    /// What the rule's own file says about answers.
    pub terms: AskingTerms,
}

/// How well shell text tells the variables that an invocation will start with.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub enum Foresight {
    /// Nothing but the invocation's own words sets them.
    Sure,
    /// Other parts of the text have a say, such as an `export` or a launcher.
    Likely,
    /// Only its exec will tell, as after `source .env`.
    Open,
}

/// How the questions of one policy file are settled.
#[derive(Clone, Debug, Default, PartialEq, Eq)]
pub struct AskingTerms {
    /// The file's name.
    pub file: String,
    /// Its own `[approvals] command`.
    pub command: Vec<String>,
    /// The shortest `timeout_seconds` of all the files.
    pub timeout: Duration,
    /// `Allow` only if it says so, and no other file says `refuse`.
    pub unattended: Unattended,
}

impl AskedInvocation {
    /// A match of `rule` by exactly these words, which nobody but a person may approve.
    pub fn new(rule: &str, message: &str, words: Vec<OsString>, folder: Option<PathBuf>) -> Self {
        Self {
            rule: rule.to_owned(),
            message: message.to_owned(),
            words,
            folder,
            text: None,
            variables: Variables::new(),
            foresight: Foresight::Sure,
            is_exact: true,
            may_repeat: false,
            terms: AskingTerms::default(),
        }
    }
}
