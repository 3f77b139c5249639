//! The probe that forks, changes files and execs. `posix_spawn` would block the signals that are under test.
#![allow(unsafe_code)]

use std::ffi::{CStr, c_int};
use std::fmt;
use std::fs::File;
use std::thread::sleep;
use std::time::{Duration, Instant};

use anyhow::Result;
use nix::errno::Errno;
use nix::fcntl::{AT_FDCWD, OFlag, open, renameat};
use nix::libc;
use nix::sys::resource::{Resource, setrlimit};
use nix::sys::signal::{SaFlags, SigAction, SigHandler, SigSet, Signal, kill, sigaction};
use nix::sys::stat::Mode;
use nix::sys::wait::{WaitPidFlag, WaitStatus, waitpid};
use nix::unistd::{ForkResult, Pid, alarm, dup2_stderr, execv, fork, getppid, unlink};

pub const FILE_CALLS: u64 = 3;
const HANG_SECONDS: u32 = 30;
/// Ignored by default, so it does no harm once the exec has reset the handler.
const STORM: Signal = Signal::SIGURG;

#[derive(Clone, Copy, PartialEq, Eq)]
pub enum Disturbance {
    None,
    Storm,
    RestartingStorm,
    Kill,
    Stop,
    FewDescriptors,
}

impl fmt::Display for Disturbance {
    fn fmt(&self, formatter: &mut fmt::Formatter) -> fmt::Result {
        formatter.write_str(match self {
            Self::None => "no disturbance",
            Self::Storm => "a signal storm",
            Self::RestartingStorm => "a signal storm and SA_RESTART",
            Self::Kill => "SIGKILL",
            Self::Stop => "SIGSTOP and SIGCONT",
            Self::FewDescriptors => "few descriptors",
        })
    }
}

/// The exit status of a child whose file call or exec failed.
pub const fn exit_for(error: Errno) -> i32 {
    128 + error as i32 % 128
}

pub struct Forker {
    null: File,
}

impl Forker {
    pub fn new() -> Result<Self> {
        catch(Signal::SIGALRM, SaFlags::empty())?;
        let null = File::options().write(true).open("/dev/null")?;
        Ok(Self { null })
    }

    /// Execs `argv` in a child and returns how it ended, or `None` if it hung.
    pub fn attempt(
        &self,
        argv: &[&CStr],
        disturbance: Disturbance,
        random: &mut fastrand::Rng,
    ) -> Result<Option<WaitStatus>> {
        let restart = disturbance != Disturbance::Storm;
        catch(
            STORM,
            if restart {
                SaFlags::SA_RESTART
            } else {
                SaFlags::empty()
            },
        )?;
        // SAFETY: a caller has one thread, so its child may call anything.
        let child = match unsafe { fork() }? {
            ForkResult::Parent { child } => child,
            ForkResult::Child => self.become_program(argv, disturbance),
        };
        let mut pause = || sleep(Duration::from_micros(random.u64(..1500)));
        match disturbance {
            Disturbance::None | Disturbance::FewDescriptors => {}
            Disturbance::Storm | Disturbance::RestartingStorm => {
                let start = Instant::now();
                while start.elapsed() < Duration::from_millis(5) {
                    kill(child, STORM)?;
                    sleep(Duration::from_micros(20));
                }
            }
            Disturbance::Kill => {
                pause();
                kill(child, Signal::SIGKILL)?;
            }
            Disturbance::Stop => {
                pause();
                kill(child, Signal::SIGSTOP)?;
                // The stop must reach the parent, as job control needs.
                match wait_for(child, Some(WaitPidFlag::WUNTRACED))? {
                    Some(WaitStatus::Stopped(..)) => pause(),
                    ended => return Ok(ended),
                }
                kill(child, Signal::SIGCONT)?;
            }
        }
        wait_for(child, None)
    }

    fn become_program(&self, argv: &[&CStr], disturbance: Disturbance) -> ! {
        let exec = || {
            dup2_stderr(&self.null)?;
            change_files()?;
            if disturbance == Disturbance::FewDescriptors {
                // The standard three, and one for the dynamic loader.
                setrlimit(Resource::RLIMIT_NOFILE, 4, 4)?;
            }
            execv(argv[0], argv)
        };
        let Err(error) = exec();
        // SAFETY: `_exit` has no preconditions.
        unsafe { libc::_exit(exit_for(error)) }
    }
}

/// Makes [`FILE_CALLS`] routed calls, through `nix` because std would hide an EINTR by retrying.
fn change_files() -> nix::Result<()> {
    let [draft, done] = ["draft", "done"].map(|name| format!("files/{}-{name}", getppid()));
    drop(open(
        draft.as_str(),
        OFlag::O_WRONLY | OFlag::O_CREAT | OFlag::O_TRUNC,
        Mode::S_IRWXU,
    )?);
    renameat(AT_FDCWD, draft.as_str(), AT_FDCWD, done.as_str())?;
    unlink(done.as_str())
}

fn wait_for(child: Pid, flags: Option<WaitPidFlag>) -> Result<Option<WaitStatus>> {
    alarm::set(HANG_SECONDS);
    let status = waitpid(child, flags);
    alarm::cancel();
    if status == Err(Errno::EINTR) {
        kill(child, Signal::SIGKILL)?;
        return Ok(None);
    }
    Ok(Some(status?))
}

fn catch(signal: Signal, flags: SaFlags) -> nix::Result<()> {
    extern "C" fn nothing(_: c_int) {}
    let action = SigAction::new(SigHandler::Handler(nothing), flags, SigSet::empty());
    // SAFETY: the handler does nothing, and the old one is not used.
    unsafe { sigaction(signal, &action) }.map(drop)
}
