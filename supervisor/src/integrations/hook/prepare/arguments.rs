//! Finds a harness in a command line, and reads the arguments that it is given.

use std::ffi::OsString;

use execgate_policy::{base_name, names_harness};

use crate::integrations::hook::harness::Harness;

/// The harness that `argv` starts, itself or as an interpreter's script, and where its own
/// arguments begin. `argv` is known to start some harness.
pub fn find_harness(argv: &[OsString]) -> Option<(&'static Harness, usize)> {
    let word = |at: usize| argv[at].to_string_lossy();
    let is_interpreted = !names_harness(argv.first()?.as_ref(), &argv[..1]);
    let at = (usize::from(is_interpreted)..argv.len()).find(|&at| !word(at).starts_with('-'))?;
    let path = word(at);
    let harness = Harness::all().iter().find(|harness| {
        let program = &harness.program;
        let mut folders = program.packages.iter().chain(&program.folders);
        program.names.iter().any(|name| name == base_name(&path))
            || folders.any(|folder| path.contains(&format!("/{folder}/")))
    });
    Some((harness?, at + 1))
}

pub struct GivenOption {
    pub name: String,
    pub value: Option<String>,
    /// The number of arguments up to the end of this one.
    pub end: usize,
}

#[derive(Default)]
pub struct Arguments {
    pub options: Vec<GivenOption>,
    /// The first word that is no option. It may as well be a prompt.
    subcommand: Option<String>,
}

impl Arguments {
    /// `valued` are the options whose value is the next argument.
    pub fn read(arguments: &[OsString], valued: &[String]) -> Self {
        let mut read = Self::default();
        let words = arguments.iter().map(|word| word.to_string_lossy());
        let mut words = words.take_while(|word| word != "--").enumerate().peekable();
        while let Some((at, word)) = words.next() {
            if !word.starts_with('-') {
                read.subcommand.get_or_insert(word.into_owned());
                continue;
            }
            let is_valued = |name: &str| valued.iter().any(|one| one == name);
            let (name, value, last) = match (word.split_at_checked(2), word.split_once('=')) {
                (Some((short, rest)), _) if is_valued(short) && !rest.is_empty() => {
                    (short, Some(rest.trim_start_matches('=').to_owned()), at)
                }
                (_, Some((name, value))) => (name, Some(value.to_owned()), at),
                _ => match words.next_if(|(_, next)| is_valued(&word) && !next.starts_with('-')) {
                    Some((last, value)) => (&*word, Some(value.into_owned()), last),
                    None => (&*word, None, at),
                },
            };
            let (name, end) = (name.to_owned(), last + 1);
            read.options.push(GivenOption { name, value, end });
        }
        read
    }

    /// The first of these options and subcommands that is given.
    pub fn any_of<'a>(&self, words: &'a [String]) -> Option<&'a String> {
        words.iter().find(|&word| {
            let is_on = |option: &GivenOption| option.value.as_deref() != Some("false");
            self.subcommand.as_ref() == Some(word)
                || (self.options.iter()).any(|option| option.name == *word && is_on(option))
        })
    }
}
