//! Finds and reads a harness's own rule files. `data/rule_files.toml` says where they are.

use std::collections::{BTreeMap, HashSet};
use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::{env, fs};

use anyhow::{Context, Result};
use execgate_policy::{RuleFiles, RuleFormat, Source};
use serde::Deserialize;

use super::data::built_in;
use super::paths::{expand, path_var, resolve};
use super::policy_files::read_text;

const MAX_FILE_BYTES: u64 = 1 << 20;

/// An entry of `rule_files.toml`, which explains each key.
#[derive(Default, Deserialize)]
#[serde(default, deny_unknown_fields)]
pub struct RulePlaces {
    format: String,
    places: Vec<RuleFolder>,
    pub variables: BTreeMap<String, String>,
    pub file_options: Vec<String>,
    pub deny_options: Vec<String>,
}

#[derive(Deserialize)]
#[serde(deny_unknown_fields)]
struct RuleFolder {
    folder: PathBuf,
    variable: Option<String>,
    files: Vec<PathBuf>,
}

impl RulePlaces {
    pub fn of(harness: &str) -> Option<(RuleFormat, &'static Self)> {
        static ALL: LazyLock<BTreeMap<String, RulePlaces>> =
            LazyLock::new(|| built_in!("rule_files"));
        let places = ALL.get(harness)?;
        let mut formats = RuleFormat::ALL.into_iter();
        Some((formats.find(|it| it.name() == places.format)?, places))
    }

    /// The paths at which the harness looks, grouped by place. `projects` has the outermost first.
    pub fn patterns(&self, projects: &[&Path]) -> Vec<Vec<PathBuf>> {
        let of_place = |place: &RuleFolder| {
            let folders = projects.iter().map(|project| place.locate(project));
            let within = |folder: PathBuf| place.files.iter().map(move |file| folder.join(file));
            let paths = folders.flat_map(within);
            paths.map(|path| path.components().collect()).collect()
        };
        self.places.iter().map(of_place).collect()
    }

    /// Reads the files that [`Self::patterns`] lead to.
    pub fn find(&self, projects: &[&Path]) -> Result<RuleFiles> {
        let (mut groups, mut seen) = (Vec::new(), HashSet::new());
        for patterns in self.patterns(projects) {
            let mut group = Vec::new();
            for pattern in patterns {
                let found = existing(&pattern)?.into_iter();
                group.extend(found.filter(|file| seen.insert(resolve(file))));
            }
            groups.push(group);
        }
        self.read(&groups)
    }

    pub fn read(&self, groups: &[Vec<PathBuf>]) -> Result<RuleFiles> {
        let read_all = |files: &Vec<PathBuf>| files.iter().map(|file| read(file)).collect();
        let mut of_user = self.places.iter().filter(|it| it.folder.starts_with("~"));
        Ok(RuleFiles {
            groups: groups.iter().map(read_all).collect::<Result<_>>()?,
            user_folder: of_user.next().map(|place| place.locate("/".as_ref())),
        })
    }
}

impl RuleFolder {
    fn locate(&self, project: &Path) -> PathBuf {
        let named = self.variable.as_deref().and_then(path_var);
        named.unwrap_or_else(|| expand(&self.folder, project, env::home_dir().as_deref()))
    }
}

pub fn read(file: &Path) -> Result<Source> {
    let path = match file.to_str() {
        Some("-") => Path::new("/dev/stdin"),
        _ => file,
    };
    let name = path.display().to_string();
    let opened = fs::File::open(path).with_context(|| format!("cannot read {name}"))?;
    read_text(opened, name, "rule file", MAX_FILE_BYTES)
}

/// The file, or those that a last part of `*.EXTENSION` stands for.
pub fn existing(pattern: &Path) -> Result<Vec<PathBuf>> {
    let folder = pattern.parent().unwrap_or(pattern);
    if pattern.file_stem().is_none_or(|stem| stem != "*") || !folder.is_dir() {
        return Ok(Vec::from_iter(
            pattern.is_file().then(|| pattern.to_owned()),
        ));
    }
    let entries =
        fs::read_dir(folder).with_context(|| format!("cannot read {}", folder.display()))?;
    let mut files = Vec::new();
    for entry in entries {
        let file = entry?.path();
        if file.extension() == pattern.extension() && file.is_file() {
            files.push(file);
        }
    }
    files.sort();
    Ok(files)
}
