//! Which files make up a policy, and what each is to the others.
//!
//! A list of sources says that by its order alone, so that it can be handed to a process that
//! cannot see the files: each file is followed by those that it includes, depth first.

use std::path::Path;
use std::slice::Iter;

use super::error::{Lines, LoadError};
use super::file::{FileRole, PolicyFile};
use super::source::Source;
use crate::rules::project_file::PROJECT_FILE;

const MAX_DEPTH: usize = 8;
const MAX_FILES: usize = 64;
const MAX_INCLUDED_BYTES: usize = 8 << 20;

/// Reads the file that an `include` entry of a source names, or says why it cannot.
type ReadIncluded<'a> = dyn FnMut(&Source, &str) -> Result<Source, String> + 'a;

impl Source {
    /// This file and all that it includes, as [`crate::Policy::from_sources`] takes them. `read`
    /// gets the including file and the entry, and gives a name that ends in the entry's file name.
    pub fn with_includes(
        self,
        mut read: impl FnMut(&Self, &str) -> Result<Self, String>,
    ) -> Result<Vec<Self>, LoadError> {
        let mut all = vec![self];
        add_includes(&mut all, &mut vec![0], &mut read)?;
        Ok(all)
    }
}

/// `chain` holds the positions of the last source and of those that led to it.
fn add_includes(
    all: &mut Vec<Source>,
    chain: &mut Vec<usize>,
    read: &mut ReadIncluded,
) -> Result<(), LoadError> {
    // Most files include nothing, and need not be parsed twice.
    let Some(source) = all.last().filter(|it| it.text.contains("include")).cloned() else {
        return Ok(());
    };
    let lines = Lines::of(&source);
    let role = match chain.len() {
        1 => FileRole::Own,
        _ => FileRole::Included,
    };
    for entry in PolicyFile::read(source.body(), &lines, role)?.include {
        let fault =
            |why: &str| lines.error(entry.span(), format!("cannot include `{entry}`: {why}"));
        let included = read(&source, entry.get_ref()).map_err(|why| fault(&why))?;
        let names = Vec::from_iter(chain.iter().map(|&at| all[at].name.as_str()));
        let bytes = all[1..].iter().chain([&included]).map(|it| it.text.len());
        if names.contains(&included.name.as_str()) {
            let circle = format!("{} -> {}", names.join(" -> "), included.name);
            return Err(fault(&format!("the includes are circular ({circle})")));
        } else if chain.len() > MAX_DEPTH {
            return Err(fault(&format!(
                "includes nest deeper than the limit of {MAX_DEPTH}"
            )));
        } else if all.len() > MAX_FILES {
            return Err(fault(&format!(
                "there are more includes than the limit of {MAX_FILES}"
            )));
        } else if bytes.sum::<usize>() > MAX_INCLUDED_BYTES {
            let limit = MAX_INCLUDED_BYTES >> 20;
            return Err(fault(&format!(
                "the included files are larger than the limit of {limit} MiB"
            )));
        }
        chain.push(all.len());
        all.push(included);
        add_includes(all, chain, read)?;
        chain.pop();
    }
    Ok(())
}

/// Reads the sources, in the order in which their settings merge: a project's file first, and an
/// included file before the one that includes it. Each comes with its position in `sources`.
pub(super) fn read_all(sources: &[Source]) -> Result<Vec<(usize, PolicyFile)>, LoadError> {
    let mut reader = SourceReader {
        all: sources,
        rest: sources.iter(),
        files: Vec::new(),
    };
    while let Some(source) = reader.rest.next() {
        let role = match Path::new(&source.name).ends_with(PROJECT_FILE) {
            _ if reader.files.is_empty() => FileRole::Own,
            true => FileRole::Project,
            false => FileRole::System,
        };
        reader.read(source, role, 0)?;
    }
    let mut files = reader.files;
    files.sort_by_key(|(_, file)| file.role != FileRole::Project);
    Ok(files)
}

struct SourceReader<'a> {
    all: &'a [Source],
    rest: Iter<'a, Source>,
    files: Vec<(usize, PolicyFile)>,
}

impl SourceReader<'_> {
    /// `source` is the one that was last taken from `rest`.
    fn read(&mut self, source: &Source, role: FileRole, depth: usize) -> Result<(), LoadError> {
        let position = self.all.len() - self.rest.len() - 1;
        let lines = Lines::of(source);
        let file = PolicyFile::read(source.body(), &lines, role)?;
        for entry in &file.include {
            let is_it = |next: &&Source| {
                Path::new(&next.name).file_name() == Path::new(entry.get_ref()).file_name()
            };
            let included = self
                .rest
                .next()
                .filter(|next| is_it(next) && depth < MAX_DEPTH);
            let missing = || {
                lines.error(
                    entry.span(),
                    format!("the included file `{entry}` was not read"),
                )
            };
            self.read(included.ok_or_else(missing)?, FileRole::Included, depth + 1)?;
        }
        let is_same =
            |(at, other): &(usize, PolicyFile)| other.role == role && self.all[*at] == *source;
        if role != FileRole::Included || !self.files.iter().any(is_same) {
            self.files.push((position, file));
        }
        Ok(())
    }
}
