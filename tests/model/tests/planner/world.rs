//! The model's tree and steps, as the disk and the log that the planner reads.

use std::collections::{BTreeMap, HashMap};
use std::ffi::OsString;
use std::hash::{BuildHasher, BuildHasherDefault, DefaultHasher};
use std::io;
use std::path::{Path, PathBuf};

use execgate_model::tree::{Body, Node, Tree};
use execgate_model::{Model, effect, model};
use execgate_undo::files::content::digest_of;
use execgate_undo::log::{Log, Step};
use execgate_undo::model::{
    Actor, Change, Content, Digest, Header, Outcome, Process, RefValue, Role, Status, StepId,
    Version,
};
use execgate_undo::plan::{Disk, Source};

pub struct World<'a> {
    model: &'a Model,
    store: HashMap<PathBuf, &'a Node>,
}

/// The tree stands at the root of the disk.
pub fn absolute(path: &str) -> PathBuf {
    format!("/{path}").into()
}

pub fn relative(path: &Path) -> &str {
    &path.to_str().unwrap()[1..]
}

pub fn id_of(step: &model::Step) -> StepId {
    StepId(step.began)
}

fn version_of(node: &Node) -> Version {
    let (kind, size, content) = match &node.body {
        Body::File(text) => (0o100_000, text.len(), Content::NotStored),
        Body::Folder => (0o040_000, 0, Content::NotStored),
        Body::Symlink(target) => (0o120_000, target.len(), Content::Target(target.into())),
    };
    let status = Status {
        inode: node.inode,
        born: node.inode.cast_signed(),
        modified: node.time.unwrap_or_default(),
        // Like a change time, this differs whenever anything else does. It tells no order, and so is negative.
        changed: BuildHasherDefault::<DefaultHasher>::new()
            .hash_one(node)
            .cast_signed()
            | i64::MIN,
        size: size as u64,
        mode: kind | node.mode,
        links: 1,
        ..Status::default()
    };
    Version {
        status,
        digest: None,
        content,
    }
}

impl<'a> World<'a> {
    pub fn new(model: &'a Model) -> (Self, Log) {
        let mut world = Self {
            model,
            store: HashMap::new(),
        };
        let log = Log::new(model.steps.iter().map(|step| world.step(step)).collect());
        (world, log)
    }

    fn step(&mut self, step: &'a model::Step) -> Step {
        let (id, steps) = (id_of(step), &self.model.steps);
        let took_back = step
            .took_back
            .iter()
            .map(|&(at, item)| (id_of(&steps[at]), vec![item.try_into().unwrap()]));
        let mut outcome = Outcome {
            took_back: step.takes_back().then(|| took_back.collect()),
            changes: step
                .changes
                .iter()
                .map(|change| self.change(id, change))
                .collect(),
            ..Outcome::default()
        };
        let mut header = Header {
            owner: Some(step.label.to_string()),
            ..Header::default()
        };
        match step.actor {
            _ if step.changes.is_empty() => {}
            model::Actor::KilledCommand => outcome.gaps.push("killed".into()),
            model::Actor::Job => {
                outcome.job = Some(step.label.to_string());
                let pid = step.label.try_into().unwrap();
                outcome.leader = Some(Process {
                    pid,
                    started: 0,
                    boot: String::new(),
                });
            }
            model::Actor::Command | model::Actor::Undo | model::Actor::Redo => {}
        }
        header.actor = match step.actor {
            model::Actor::Command | model::Actor::KilledCommand | model::Actor::Job => {
                Actor::Command
            }
            model::Actor::Undo => Actor::Undo,
            model::Actor::Redo => Actor::Redo,
        };
        Step::new(id, header, outcome)
    }

    /// Stores what the program would: a destroyed file, and the text that was written over it.
    fn change(&mut self, step: StepId, change: &'a effect::Change) -> Change {
        let is_stored = change.stores_content();
        let before = change
            .before
            .as_ref()
            .map(|old| self.version(step, old, is_stored));
        let after = change.after.as_ref().map(|new| {
            let text = text_of(new);
            let is_text = text.is_some_and(|text| !text.contains('\0'));
            let digest = text.map(|text| digest_of(text.as_bytes()));
            Version {
                digest,
                ..self.version(step, new, is_stored && is_text)
            }
        });
        Change {
            at: change.at,
            path: absolute(&change.path),
            after_path: (change.left_at != change.path).then(|| absolute(&change.left_at)),
            before: before.map(Box::new),
            after: after.map(Box::new),
            is_move: change.is_move,
            role: Role::Ordinary,
        }
    }

    fn version(&mut self, step: StepId, node: &'a Node, is_stored: bool) -> Version {
        let mut version = version_of(node);
        if is_stored && version.status.is_file() {
            let name = PathBuf::from(self.store.len().to_string());
            self.store
                .insert(Path::new(&step.to_string()).join(&name), node);
            version.content = Content::Copy(name);
        }
        version
    }

    pub fn tree(&self) -> &Tree {
        &self.model.tree
    }

    pub fn body(&self, source: &Source) -> Option<Body> {
        let start = |node: &Node, length: u64| {
            Some(Body::File(
                text_of(node)?.get(..length.try_into().ok()?)?.into(),
            ))
        };
        match source {
            Source::Stored { file, length, .. } => start(self.store.get(&**file)?, *length),
            Source::Disk { path, length } => start(self.tree().get(relative(path))?, *length),
            Source::Text(text) => Some(Body::File(String::from_utf8(text.to_vec()).ok()?)),
            Source::Target(target) => Some(Body::Symlink(target.to_str()?.into())),
            Source::Nothing => None,
        }
    }

    fn bytes(&self, source: &Source) -> Option<Vec<u8>> {
        match self.body(source)? {
            Body::File(text) => Some(text.into()),
            Body::Folder | Body::Symlink(_) => None,
        }
    }
}

fn text_of(node: &Node) -> Option<&String> {
    match &node.body {
        Body::File(text) => Some(text),
        Body::Folder | Body::Symlink(_) => None,
    }
}

impl Disk for World<'_> {
    fn version(&self, path: &Path) -> io::Result<Option<Version>> {
        Ok(self.tree().get(relative(path)).map(version_of))
    }

    fn names_in(&self, folder: &Path) -> io::Result<Vec<OsString>> {
        let paths = self.tree().0.keys().map(|path| absolute(path));
        let inside = paths.filter(|path| path.parent() == Some(folder));
        Ok(inside
            .filter_map(|path| Some(path.file_name()?.to_owned()))
            .collect())
    }

    fn stored(&self, file: &Path) -> Option<Status> {
        Some(version_of(self.store.get(file)?).status)
    }

    fn digest(&self, source: &Source) -> Option<Digest> {
        Some(digest_of(&self.bytes(source)?))
    }

    fn text(&self, source: &Source) -> Option<Vec<u8>> {
        self.bytes(source).filter(|bytes| !bytes.contains(&0))
    }

    fn rows(&self, _: &(Source, Option<Source>)) -> Option<Digest> {
        None
    }

    fn staged(&self, _: &Path) -> Option<u64> {
        None
    }

    fn refs(&self, _: &Path) -> Option<BTreeMap<String, RefValue>> {
        None
    }

    fn is_whole(&self, _: &Path, _: &RefValue) -> bool {
        false
    }

    fn holder(&self, _: &Status) -> Option<String> {
        None
    }

    fn is_running(&self, process: &Process) -> bool {
        self.model
            .jobs
            .contains_key(&process.pid.try_into().unwrap())
    }
}
