//! Reading and writing another process's memory.

use std::ffi::{CStr, OsString};
use std::fs::File;
use std::io::{self, IoSliceMut};
use std::os::unix::ffi::OsStringExt;
use std::os::unix::fs::FileExt;
use std::path::PathBuf;

use nix::errno::Errno;
use nix::sys::uio::{RemoteIoVec, process_vm_readv};
use nix::unistd::Pid;

use super::process;

const PAGE: u64 = 4096;
/// More than the kernel accepts for one exec's arguments and environment together.
pub const MAX_EXEC_BYTES: usize = 8 << 20;

/// Fills `buffer` from `address` on, as far as that is mapped.
pub fn read(pid: Pid, address: u64, buffer: &mut [u8]) -> io::Result<usize> {
    let base = usize::try_from(address).map_err(io::Error::other)?;
    let remote = [RemoteIoVec {
        base,
        len: buffer.len(),
    }];
    // The quick call goes by our real user id; the file goes by the file system id.
    process_vm_readv(pid, &mut [IoSliceMut::new(buffer)], &remote)
        .or_else(|_| Memory::open(pid)?.file.read_at(buffer, address))
}

/// A new image's stack, from `address` to its top.
pub fn read_stack(pid: Pid, address: u64) -> io::Result<Vec<u8>> {
    let mut stack = Vec::new();
    loop {
        let (start, wanted) = (stack.len(), (16 << 10).max(stack.len()));
        stack.resize(start + wanted, 0);
        let (from, buffer) = (address + start as u64, &mut stack[start..]);
        let read = read(pid, from, buffer);
        let read = if start == 0 { read? } else { read.unwrap_or(0) };
        stack.truncate(start + read);
        if read < wanted || stack.len() > MAX_EXEC_BYTES {
            return Ok(stack);
        }
    }
}

/// The path at `address` in `memory`. None where the kernel would fail the call too.
pub fn read_path(memory: &File, address: u64) -> Option<PathBuf> {
    // Most paths are short. A read ends early at the first page that is not mapped.
    let read = |room: &mut [u8]| {
        let length = memory.read_at(room, address).ok()?;
        let text = CStr::from_bytes_until_nul(&room[..length]).ok()?;
        Some(OsString::from_vec(text.to_bytes().to_vec()).into())
    };
    read(&mut [0; 256]).or_else(|| read(&mut [0; libc::PATH_MAX as usize]))
}

/// The 64-bit number at `address` in `memory`.
pub fn read_word(memory: &File, address: u64) -> Option<u64> {
    let mut bytes = [0; 8];
    memory.read_exact_at(&mut bytes, address).ok()?;
    Some(word(&bytes))
}

pub fn word(bytes: &[u8]) -> u64 {
    let mut word = [0; 8];
    word[..bytes.len()].copy_from_slice(bytes);
    u64::from_le_bytes(word)
}

/// A running process's memory. Unlike `process_vm_readv`, this never waits for a page that the
/// process serves through userfaultfd.
pub struct Memory {
    pub file: File,
    page: Option<(u64, Vec<u8>)>,
    budget: usize,
}

impl Memory {
    pub fn open(pid: Pid) -> io::Result<Self> {
        Ok(Self {
            file: File::options()
                .read(true)
                .write(true)
                .open(process::file(pid, "mem"))?,
            page: None,
            budget: MAX_EXEC_BYTES,
        })
    }

    fn rest_of_page(&mut self, address: u64) -> Result<&[u8], Errno> {
        let start = address - address % PAGE;
        let (_, page) = match self.page.take().filter(|(cached, _)| *cached == start) {
            Some(page) => self.page.insert(page),
            None => {
                let mut page = vec![0; 4096];
                self.file
                    .read_exact_at(&mut page, start)
                    .map_err(|_| Errno::EFAULT)?;
                self.page.insert((start, page))
            }
        };
        Ok(&page[usize::try_from(address % PAGE).map_err(|_| Errno::EFAULT)?..])
    }

    /// The items of `size` bytes from `address` up to the first that is zero.
    fn until_zero(&mut self, mut address: u64, size: usize) -> Result<Vec<u8>, Errno> {
        let (mut bytes, mut checked) = (Vec::new(), 0);
        loop {
            let page = self.rest_of_page(address)?;
            // Little at first: most strings are short.
            let part = &page[..page.len().min(bytes.len() + 64)];
            bytes.extend_from_slice(part);
            address += part.len() as u64;
            while let Some(item) = bytes.get(checked..checked + size) {
                if item.iter().all(|&byte| byte == 0) {
                    bytes.truncate(checked);
                    return Ok(bytes);
                }
                checked += size;
                self.budget = self.budget.checked_sub(size).ok_or(Errno::E2BIG)?;
            }
        }
    }

    pub fn string(&mut self, address: u64) -> Result<OsString, Errno> {
        self.until_zero(address, 1).map(OsString::from_vec)
    }

    /// An `argv` or `envp`. Linux takes a null one as empty.
    pub fn strings(&mut self, address: u64, pointer_size: usize) -> Result<Vec<OsString>, Errno> {
        if address == 0 {
            return Ok(Vec::new());
        }
        let pointers = self.until_zero(address, pointer_size)?;
        pointers
            .chunks(pointer_size)
            .map(|pointer| self.string(word(pointer)))
            .collect()
    }
}
