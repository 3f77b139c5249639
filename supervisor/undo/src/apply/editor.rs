//! The operations on the disk. Each has the step's rights, follows no symlink, and is told to the
//! recorder first.

use std::fs::File;
use std::io::{self, Write};
use std::os::fd::{AsFd, BorrowedFd};
use std::path::{Path, PathBuf};

use execgate_gate::proc::file_call::Writing;
use execgate_gate::proc::rights::Rights;
use execgate_gate::sys::trace::Harmless;
use hashbrown::HashMap;
use rustix::fs::{self as at, AtFlags, CWD, FileType, Gid, Mode, OFlags, RenameFlags, Uid};
use rustix::fs::{Timespec, Timestamps, UTIME_OMIT, XattrFlags};
use rustix::io::Errno;

use crate::capture::{Caller, Intent, Kept, Recorder, Target};
use crate::files::{
    PathWalker, as_owner, content, create, name_of, open_to_read, pin, status_at, status_of,
};
use crate::log::Space;
use crate::model::{Digest, Kind, Loss, SECOND, Status, StepId};
use crate::plan::{Action, Operation, Source};

/// A larger file that cannot be cloned is moved out of the store rather than copied.
const MAX_COPY_BYTES: u64 = 256 << 20;
/// The room on the disk is looked at only for a larger file.
const SMALL_BYTES: u64 = 1 << 20;
const SET_ID_BITS: u32 = 0o6000;
/// What Linux allows for a list of extended attributes, and for a value.
const MAX_ATTRIBUTE_BYTES: usize = 64 << 10;

pub struct Editor {
    /// None where nothing is replaced, and nothing is to be recorded.
    pub recorder: Option<Recorder>,
    /// The files in the store that have their old name again.
    pub linked_back: Vec<(StepId, PathBuf)>,
    rights: Rights,
    walker: PathWalker,
    /// The files that may be destroyed, each as it was when it was kept or written.
    disposable: HashMap<(u64, u64), Status>,
}

impl Editor {
    pub fn new(rights: Rights, recorder: Option<Recorder>) -> Self {
        Self {
            recorder,
            linked_back: Vec::new(),
            rights,
            walker: PathWalker::insistent(),
            disposable: HashMap::new(),
        }
    }

    pub fn may_write(&self, path: &Path) -> io::Result<()> {
        let outside = || io::Error::other("[confine] does not let the agent write there");
        self.rights
            .may_write(path)
            .then_some(())
            .ok_or_else(outside)
    }

    fn at<T>(
        &mut self,
        path: &Path,
        work: impl FnMut(BorrowedFd, &Path) -> io::Result<T>,
    ) -> io::Result<T> {
        self.rights.act(|| self.walker.at(path, work))
    }

    /// Tells the recorder of a change. `expected` is what the plan found there.
    pub fn keep(
        &mut self,
        path: &Path,
        intent: Intent,
        expected: Option<&Status>,
    ) -> io::Result<()> {
        let Some(recorder) = &mut self.recorder else {
            return Ok(());
        };
        recorder.on_call(Caller::default());
        let (mut kept, mut destroys) = (Kept::default(), false);
        self.walker.at(path, |folder, name| {
            let status = status_at(folder, name)?;
            let doomed = status.filter(|now| {
                !now.is_folder() && matches!(intent, Intent::Replace | Intent::Write(_))
            });
            let is_as_found = match (expected, doomed) {
                (Some(old), _) => status.is_some_and(|now| {
                    now.is_untouched_since(old) || now.is_folder() && old.is_folder()
                }),
                // Our own link has moved its change time.
                (None, Some(now)) => self
                    .disposable
                    .get(&now.number())
                    .is_some_and(|kept| kept.looks_like(&now)),
                (None, None) => true,
            };
            if !is_as_found {
                return Err(io::Error::other("it has changed while the undo ran"));
            }
            self.disposable
                .extend(doomed.map(|now| (now.number(), now)));
            destroys = doomed.is_some();
            recorder.keep(
                &Target {
                    path,
                    folder,
                    name,
                    status,
                    is_remakeable: false,
                },
                intent,
                &mut kept,
            );
            Ok(())
        })?;
        let loss = kept
            .loss
            .or(kept.slow.iter().find_map(|copy| copy.wait().err()));

        // A device holds no data.
        match loss.filter(|&loss| destroys && loss != Loss::Device) {
            Some(loss) => Err(io::Error::other(format!(
                "what is there now cannot be kept: {loss}"
            ))),
            None => Ok(()),
        }
    }

    pub fn perform(&mut self, Operation { path, action }: &Operation) -> io::Result<()> {
        self.may_write(path)?;
        self.change(path, action)?;
        // Another of its names may be yet to go.
        if matches!(action, Action::Rewrite { .. } | Action::SetAttributes(_)) {
            self.note_written(path)?;
        }
        Ok(())
    }

    fn note_written(&mut self, path: &Path) -> io::Result<()> {
        let now = self.walker.status(path)?;
        self.disposable.extend(now.map(|now| (now.number(), now)));
        Ok(())
    }

    fn change(&mut self, path: &Path, action: &Action) -> io::Result<()> {
        match action {
            Action::MakeFolder(mode) => {
                self.keep(path, Intent::Replace, None)?;
                self.at(path, |folder, name| {
                    Ok(at::mkdirat(folder, name, Mode::from_raw_mode(*mode))?)
                })
            }
            Action::Put {
                source,
                wanted,
                replaces,
            } => self.put(path, *replaces, |editor, path| {
                editor.make(path, source, wanted, *replaces)
            }),
            Action::Link { twin, replaces } => self.put(path, *replaces, |editor, path| {
                let twin = editor.at(twin, |folder, name| pin(folder, name))?;
                editor.link(twin.as_fd(), path)
            }),
            Action::Rewrite { source, wanted } => match self.rewrite(path, source, wanted) {
                // A program that runs cannot be written, nor can another user's file.
                Err(error)
                    if [
                        io::ErrorKind::ExecutableFileBusy,
                        io::ErrorKind::PermissionDenied,
                    ]
                    .contains(&error.kind())
                        && !matches!(source, Source::Disk { .. }) =>
                {
                    self.put(path, true, |editor, path| {
                        editor.make(path, source, wanted, true)
                    })
                }
                done => done,
            },
            Action::SetAttributes(wanted) => {
                self.keep(path, Intent::Touch, None)?;
                self.at(path, |folder, name| {
                    set_attributes(pin(folder, name)?.as_fd(), wanted)
                })
            }
            Action::MoveTo(to) => self.rename(path, to, false),
            Action::Remove => {
                self.keep(path, Intent::Replace, None)?;
                let is_folder = self
                    .at(path, |folder, name| status_at(folder, name))?
                    .is_some_and(|it| it.is_folder());
                let flags = if is_folder {
                    AtFlags::REMOVEDIR
                } else {
                    AtFlags::empty()
                };
                self.at(path, |folder, name| Ok(at::unlinkat(folder, name, flags)?))
            }
        }
    }

    /// Has `make` make a file at `path`. If one is there, it is replaced in one move.
    fn put(
        &mut self,
        path: &Path,
        replaces: bool,
        make: impl FnOnce(&mut Self, &Path) -> io::Result<()>,
    ) -> io::Result<()> {
        let draft = path.with_file_name(format!(".execgate-draft-{}", std::process::id()));
        let new = if replaces { &draft } else { path };
        self.keep(new, Intent::Replace, None)?;
        let made = make(self, new);
        let placed = made.and_then(|()| {
            if replaces {
                self.rename(new, path, true)
            } else {
                Ok(())
            }
        });
        placed.inspect_err(|error| {
            if error.kind() != io::ErrorKind::AlreadyExists {
                // Mostly there is nothing to remove.
                self.at(new, |folder, name| {
                    Ok(at::unlinkat(folder, name, AtFlags::empty())?)
                })
                .or_log("removing a half-made file");
            }
        })
    }

    fn make(
        &mut self,
        path: &Path,
        source: &Source,
        wanted: &Status,
        is_draft: bool,
    ) -> io::Result<()> {
        match (source, wanted.kind()) {
            (Source::Target(target), _) => self.at(path, |folder, name| {
                Ok(at::symlinkat(target, folder, name)?)
            })?,
            (Source::Nothing, Kind::Fifo) => self.at(path, |folder, name| {
                Ok(at::mknodat(folder, name, FileType::Fifo, Mode::empty(), 0)?)
            })?,
            (Source::Nothing, _) => return Err(io::Error::other(Loss::Device)),
            (Source::Stored { .. } | Source::Disk { .. } | Source::Text(_), _) => {
                return self.make_file(path, source, wanted, is_draft);
            }
        }
        self.at(path, |folder, name| {
            set_attributes(pin(folder, name)?.as_fd(), wanted)
        })
    }

    fn make_file(
        &mut self,
        path: &Path,
        source: &Source,
        wanted: &Status,
        is_draft: bool,
    ) -> io::Result<()> {
        let to = self.at(path, |folder, name| create(folder, name))?;
        let digest = if let Source::Stored {
            step,
            file,
            length,
            is_link: true,
            is_in_use,
        } = source
        {
            let from = open_to_read(CWD, file);
            let fits = |disk: Space| disk.free > length + disk.floor();
            let has_room =
                || *length <= SMALL_BYTES || *length <= MAX_COPY_BYTES && fits(Space::at(path));
            let is_copied =
                |from: &File| !is_in_use && (has_room() || content::clone(from, &to, *length));
            // With no recorder the file is only wanted for a look, and has to stay in the store.
            if self.recorder.is_some()
                && !from.as_ref().is_ok_and(is_copied)
                && self.link_back(file, path).is_ok()
            {
                self.linked_back.push((*step, file.to_path_buf()));
                return self.at(path, |folder, name| {
                    set_attributes(pin(folder, name)?.as_fd(), wanted)
                });
            }
            let from = from?;
            self.rights.act(|| copy_extended_attributes(&from, &to))?;
            self.rights.act(|| content::copy(&from, &to, *length))?
        } else {
            self.write(&to, source)?
        };
        self.rights.act(|| set_attributes(to.as_fd(), wanted))?;
        // Another name would change its status.
        let is_final = !is_draft && wanted.links <= 1;
        if let (Some(recorder), Some(digest), true) = (&mut self.recorder, digest, is_final) {
            recorder.note_made(path, status_of(&to)?, digest);
        }
        Ok(())
    }

    /// Puts the file from the store in place of the empty one at `path`.
    fn link_back(&mut self, stored: &Path, path: &Path) -> io::Result<()> {
        let draft = path.with_file_name(format!(".execgate-link-{}", std::process::id()));
        self.keep(&draft, Intent::Replace, None)?;
        self.link(pin(CWD, stored)?.as_fd(), &draft)?;
        self.note_written(path)?;
        self.rename(&draft, path, true)
    }

    fn link(&mut self, file: BorrowedFd, path: &Path) -> io::Result<()> {
        self.at(path, |folder, name| {
            Ok(at::linkat(
                CWD,
                name_of(file),
                folder,
                name,
                AtFlags::SYMLINK_FOLLOW,
            )?)
        })
    }

    fn write(&mut self, mut to: &File, source: &Source) -> io::Result<Option<Digest>> {
        let (from, length) = match source {
            Source::Stored { file, length, .. } => (open_to_read(CWD, file)?, *length),
            Source::Disk { path, length } => (
                self.at(path, |folder, name| open_to_read(folder, name))?,
                *length,
            ),
            Source::Text(text) => return self.rights.act(|| to.write_all(text)).map(|()| None),
            Source::Target(_) | Source::Nothing => return Err(io::Error::other(Loss::Missing)),
        };
        self.rights.act(|| content::copy(&from, to, length))
    }

    /// In place, so that the file's other names and open descriptors see the old content too.
    fn rewrite(&mut self, path: &Path, source: &Source, wanted: &Status) -> io::Result<()> {
        self.keep(path, Intent::Write(Writing::Truncates), None)?;
        let file = self.at(path, |folder, name| {
            let pinned = pin(folder, name)?;
            status_of(&pinned)?
                .is_file()
                .then_some(())
                .ok_or(Errno::INVAL)?;
            let flags = OFlags::WRONLY | OFlags::NONBLOCK | OFlags::CLOEXEC;
            as_owner(pinned.as_fd(), || {
                Ok(File::from(at::open(
                    name_of(&pinned),
                    flags,
                    Mode::empty(),
                )?))
            })
        })?;
        if let Source::Disk { length, .. } = source {
            self.rights.act(|| file.set_len(*length))?;
        } else {
            if let Source::Stored {
                file: stored,
                length: length @ SMALL_BYTES..,
                ..
            } = source
            {
                let needed = content::copy_bytes(&open_to_read(CWD, stored)?, *length);
                let room = Space::at(path).free.saturating_add(status_of(&file)?.size);
                (needed <= room).then_some(()).ok_or(Errno::NOSPC)?;
            }
            self.rights.act(|| file.set_len(0))?;
            self.write(&file, source)?;
        }
        self.rights.act(|| set_attributes(file.as_fd(), wanted))
    }

    fn rename(&mut self, from: &Path, to: &Path, replaces: bool) -> io::Result<()> {
        self.may_write(to)?;
        self.keep(to, Intent::Replace, None)?;
        self.keep(from, Intent::Leave, None)?;
        if let Some(recorder) = &mut self.recorder {
            let status = self.walker.status(from)?;
            recorder.announce_move(
                &Target {
                    status,
                    ..Target::at(from)
                },
                &Target::at(to),
                false,
            );
        }
        let moved = self.at(from, |folder, name| {
            let mover = pin(folder, name)?;
            PathWalker::insistent().at(to, |to_folder, to_name| {
                let rename = || match at::renameat_with(
                    folder,
                    name,
                    to_folder,
                    to_name,
                    if replaces {
                        RenameFlags::empty()
                    } else {
                        RenameFlags::NOREPLACE
                    },
                ) {
                    // NFS and some others lack the flag.
                    Err(Errno::INVAL) if status_at(to_folder, to_name)?.is_none() => {
                        Ok(at::renameat(folder, name, to_folder, to_name)?)
                    }
                    moved => Ok(moved?),
                };
                // A folder that changes its parent has to be writable itself.
                as_owner(mover.as_fd(), rename)
            })
        });
        self.walker.forget();
        moved
    }
}

/// Gives a file the wanted owner, mode and time, as far as our rights go. It may be only pinned.
fn set_attributes(file: BorrowedFd, wanted: &Status) -> io::Result<()> {
    let (now, mut mode) = (status_of(file)?, wanted.permissions());
    let (user, group) = (
        Some(Uid::from_raw(wanted.user)),
        Some(Gid::from_raw(wanted.group)),
    );
    let has_owner = (now.user, now.group) == (wanted.user, wanted.group);
    if !has_owner && at::chownat(file, "", user, group, AtFlags::EMPTY_PATH).is_err() {
        mode &= !SET_ID_BITS;
    }
    let (tv_sec, tv_nsec) = (
        wanted.modified.div_euclid(SECOND),
        wanted.modified.rem_euclid(SECOND),
    );
    let times = Timestamps {
        last_access: Timespec {
            tv_sec: 0,
            tv_nsec: UTIME_OMIT,
        },
        last_modification: Timespec { tv_sec, tv_nsec },
    };
    // A new owner clears the set-id bits.
    let needs_mode =
        now.kind() != Kind::Symlink && (now.permissions() != mode || mode & SET_ID_BITS != 0);
    let mode = Mode::from_raw_mode(mode);
    // A descriptor that is only pinned takes neither call, but its name in /proc does.
    let or_by_name =
        |done: Result<(), Errno>, by_name: &dyn Fn(&Path) -> Result<(), Errno>| match done {
            Err(Errno::BADF) => by_name(&name_of(file)),
            done => done,
        };
    let moded = if needs_mode {
        or_by_name(at::fchmod(file, mode), &|name| at::chmod(name, mode))
    } else {
        Ok(())
    };
    let dated = or_by_name(at::futimens(file, &times), &|name| {
        at::utimensat(CWD, name, &times, AtFlags::empty())
    });
    // Only the owner may set these, while anyone who may write can have destroyed the content.
    match moded.and(dated) {
        Err(Errno::PERM) if !needs_mode => Ok(()),
        done => Ok(done?),
    }
}

/// Those that we may not set are left out.
fn copy_extended_attributes(from: &File, to: &File) -> io::Result<()> {
    let Ok(1..) = at::flistxattr(from, &mut [0_u8; 0]) else {
        return Ok(());
    };
    let (mut names, mut value) = (
        vec![0_u8; MAX_ATTRIBUTE_BYTES],
        vec![0_u8; MAX_ATTRIBUTE_BYTES],
    );
    let length = at::flistxattr(from, &mut names[..])?;
    for name in names[..length]
        .split(|&byte| byte == 0)
        .filter(|name| !name.is_empty())
    {
        let length = at::fgetxattr(from, name, &mut value[..]);
        match length
            .and_then(|length| at::fsetxattr(to, name, &value[..length], XattrFlags::empty()))
        {
            Ok(()) | Err(Errno::PERM | Errno::ACCESS | Errno::NOTSUP | Errno::INVAL) => {}
            Err(error) => return Err(error.into()),
        }
    }
    Ok(())
}
