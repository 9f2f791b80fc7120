//! A SQLite VFS whose locks belong to an open file description (OFD), not to the process.
//!
//! SQLite's own POSIX locks vanish when any code in the process closes the file, and its table of
//! them is wrong in a forked child. This VFS does its I/O through SQLite's lockless `unix-none`, and
//! follows the [standard protocol](https://www.sqlite.org/lockingv3.html) on the standard bytes. OFD
//! and POSIX locks conflict with each other, so every other SQLite client still takes turns with it.
//!
//! On Linux it syncs with `fdatasync`, which unlike SQLite's `fsync` does not wait for the file's times.

use std::ffi::{CStr, OsStr, c_char, c_int};
use std::fs::File;
use std::io;
use std::os::fd::AsRawFd;
use std::os::unix::ffi::OsStrExt;
use std::path::Path;
use std::sync::Once;

use rusqlite::ffi::{
    self, SQLITE_LOCK_NONE, SQLITE_LOCK_PENDING, SQLITE_LOCK_RESERVED, SQLITE_LOCK_SHARED,
    sqlite3_file, sqlite3_io_methods, sqlite3_vfs,
};

use super::fork::UninheritedFile;

const VFS_NAME: &CStr = c"fobo-ofd";
const BASE_VFS_NAME: &CStr = c"unix-none";

/// The start and the length of a range of bytes.
type ByteRange = (libc::off_t, libc::off_t);
const PENDING_BYTE: ByteRange = (0x4000_0000, 1);
const RESERVED_BYTE: ByteRange = (0x4000_0001, 1);
const SHARED_BYTES: ByteRange = (0x4000_0002, 510);
const WHOLE_FILE: ByteRange = (0, 0);

#[derive(Clone, Copy)]
enum LockType {
    Read = libc::F_RDLCK as isize,
    Write = libc::F_WRLCK as isize,
    Unlocked = libc::F_UNLCK as isize,
}

/// The lock of one connection on its database file. That of a journal stays unlocked.
struct DatabaseLock {
    file: UninheritedFile,
    /// One of SQLite's five `SQLITE_LOCK_*` levels.
    level: c_int,
}

impl DatabaseLock {
    fn upgrade(&mut self, level: c_int) -> io::Result<()> {
        match level {
            _ if level <= self.level => return Ok(()),
            SQLITE_LOCK_SHARED => {
                // A writer that waits for the readers to leave holds this byte to keep new ones out.
                self.set_lock(LockType::Read, PENDING_BYTE)?;
                let shared = self.set_lock(LockType::Read, SHARED_BYTES);
                self.set_lock(LockType::Unlocked, PENDING_BYTE).and(shared)?;
            }
            SQLITE_LOCK_RESERVED => self.set_lock(LockType::Write, RESERVED_BYTE)?,
            _ => {
                if self.level == SQLITE_LOCK_RESERVED {
                    self.set_lock(LockType::Write, PENDING_BYTE)?;
                    self.level = SQLITE_LOCK_PENDING;
                }
                self.set_lock(LockType::Write, SHARED_BYTES)?;
            }
        }
        self.level = level;
        Ok(())
    }

    fn downgrade(&mut self, level: c_int) -> io::Result<()> {
        match level {
            _ if level >= self.level => return Ok(()),
            SQLITE_LOCK_NONE => self.set_lock(LockType::Unlocked, WHOLE_FILE)?,
            _ => {
                self.set_lock(LockType::Read, SHARED_BYTES)?;
                self.set_lock(LockType::Unlocked, RESERVED_BYTE)?;
                self.set_lock(LockType::Unlocked, PENDING_BYTE)?;
            }
        }
        self.level = level;
        Ok(())
    }

    /// Whether any connection is writing, in which case its journal must not be rolled back.
    fn is_reserved(&self) -> io::Result<bool> {
        Ok(self.level >= SQLITE_LOCK_RESERVED
            || self.call_fcntl(libc::F_OFD_GETLK, LockType::Write, RESERVED_BYTE)?.l_type
                != LockType::Unlocked as libc::c_short)
    }

    fn set_lock(&self, lock_type: LockType, range: ByteRange) -> io::Result<()> {
        self.call_fcntl(libc::F_OFD_SETLK, lock_type, range).map(drop)
    }

    fn call_fcntl(
        &self,
        command: c_int,
        lock_type: LockType,
        range: ByteRange,
    ) -> io::Result<libc::flock> {
        // SAFETY: `flock` holds only integers. OFD locks require `l_pid` to be 0.
        let mut request: libc::flock = unsafe { std::mem::zeroed() };
        request.l_type = lock_type as libc::c_short;
        request.l_whence = libc::SEEK_SET as libc::c_short;
        (request.l_start, request.l_len) = range;
        // SAFETY: the descriptor is open, and the pointer is valid for the call.
        match unsafe { libc::fcntl(self.file.as_raw_fd(), command, &raw mut request) } {
            -1 => Err(io::Error::last_os_error()),
            _ => Ok(request),
        }
    }
}

/// What `pMethods` of an open database or journal points to. The file itself stays one of the base VFS.
#[repr(C)]
struct FileExtension {
    /// Must stay the first field.
    methods: sqlite3_io_methods,
    base_methods: *const sqlite3_io_methods,
    lock: DatabaseLock,
}

/// Registers the VFS once, without making it the default, and returns its name.
pub fn register_vfs() -> &'static CStr {
    static REGISTRATION: Once = Once::new();
    // SAFETY: every Unix build of SQLite has the base VFS, and the leaked copy lives for ever.
    REGISTRATION.call_once(|| unsafe {
        let base = *ffi::sqlite3_vfs_find(BASE_VFS_NAME.as_ptr());
        let vfs = sqlite3_vfs { zName: VFS_NAME.as_ptr(), xOpen: Some(open_file), ..base };
        ffi::sqlite3_vfs_register(Box::leak(Box::new(vfs)), 0);
    });
    VFS_NAME
}

unsafe extern "C" fn open_file(
    _vfs: *mut sqlite3_vfs,
    name: *const c_char,
    file: *mut sqlite3_file,
    flags: c_int,
    out_flags: *mut c_int,
) -> c_int {
    // SAFETY: SQLite passes the arguments that `xOpen` documents, and `file` has the size that the
    // base VFS asks for. A successful call has set `pMethods`.
    unsafe {
        let base = ffi::sqlite3_vfs_find(BASE_VFS_NAME.as_ptr());
        let Some(open_base) = (*base).xOpen else { return ffi::SQLITE_CANTOPEN };
        let path = (!name.is_null()).then(|| OsStr::from_bytes(CStr::from_ptr(name).to_bytes()));
        let is_journal =
            flags & ffi::SQLITE_OPEN_MAIN_JOURNAL != 0 && flags & ffi::SQLITE_OPEN_READWRITE != 0;
        let new_journal = path.map(Path::new).filter(|path| is_journal && !path.exists());
        let mut granted_flags = 0;
        let status = open_base(base, name, file, flags, &raw mut granted_flags);
        if let Some(out_flags) = out_flags.as_mut() {
            *out_flags = granted_flags;
        }
        let is_extended = is_journal || flags & ffi::SQLITE_OPEN_MAIN_DB != 0;
        let Some(path) = path.filter(|_| status == ffi::SQLITE_OK && is_extended) else {
            return status;
        };
        // The base VFS does this in the `xSync` that is replaced, and also ignores a failure.
        if let Some(directory) = new_journal.and_then(Path::parent) {
            let _ = File::open(directory).and_then(|directory| directory.sync_all());
        }
        let is_writable = granted_flags & ffi::SQLITE_OPEN_READONLY == 0;
        let Ok(lock_file) = File::options().read(true).write(is_writable).open(path) else {
            // `pMethods` is set, so SQLite closes the file.
            return ffi::SQLITE_CANTOPEN;
        };
        let base_methods = (*file).pMethods;
        // On macOS the base VFS knows which file systems lack `F_FULLFSYNC`.
        let is_linux = cfg!(target_os = "linux");
        let methods = sqlite3_io_methods {
            xClose: Some(close_file),
            xSync: if is_linux { Some(sync_file) } else { (*base_methods).xSync },
            xLock: Some(lock_database),
            xUnlock: Some(unlock_database),
            xCheckReservedLock: Some(check_reserved_lock),
            ..*base_methods
        };
        let lock = DatabaseLock { file: UninheritedFile::new(lock_file), level: SQLITE_LOCK_NONE };
        let extension = Box::new(FileExtension { methods, base_methods, lock });
        (*file).pMethods = Box::into_raw(extension).cast();
        ffi::SQLITE_OK
    }
}

/// # Safety
/// `file` must come from [`open_file`] and be open. SQLite never calls two of its methods at once.
unsafe fn get_lock<'a>(file: *mut sqlite3_file) -> &'a mut DatabaseLock {
    unsafe { &mut (*(*file).pMethods.cast::<FileExtension>().cast_mut()).lock }
}

unsafe extern "C" fn close_file(file: *mut sqlite3_file) -> c_int {
    // SAFETY: `open_file` made `pMethods` from a box, and SQLite closes a file once.
    unsafe {
        let extension = Box::from_raw((*file).pMethods.cast::<FileExtension>().cast_mut());
        (*file).pMethods = extension.base_methods;
        (*extension.base_methods).xClose.map_or(ffi::SQLITE_OK, |close_base| close_base(file))
    }
}

unsafe extern "C" fn sync_file(file: *mut sqlite3_file, _flags: c_int) -> c_int {
    // SAFETY: only `open_file` installs this method. A sync covers the writes of every descriptor.
    let synced = unsafe { get_lock(file) }.file.sync_data();
    synced.map_or(ffi::SQLITE_IOERR_FSYNC, |()| ffi::SQLITE_OK)
}

unsafe extern "C" fn lock_database(file: *mut sqlite3_file, level: c_int) -> c_int {
    // SAFETY: only `open_file` installs this method.
    match unsafe { get_lock(file) }.upgrade(level).map_err(|cause| cause.raw_os_error()) {
        Ok(()) => ffi::SQLITE_OK,
        Err(Some(libc::EAGAIN | libc::EACCES | libc::EINTR)) => ffi::SQLITE_BUSY,
        Err(_) => ffi::SQLITE_IOERR_LOCK,
    }
}

unsafe extern "C" fn unlock_database(file: *mut sqlite3_file, level: c_int) -> c_int {
    // SAFETY: only `open_file` installs this method.
    unsafe { get_lock(file) }.downgrade(level).map_or(ffi::SQLITE_IOERR_UNLOCK, |()| ffi::SQLITE_OK)
}

unsafe extern "C" fn check_reserved_lock(file: *mut sqlite3_file, result: *mut c_int) -> c_int {
    // SAFETY: only `open_file` installs this method, and SQLite passes a valid `result`.
    unsafe {
        let Ok(is_reserved) = get_lock(file).is_reserved() else {
            return ffi::SQLITE_IOERR_CHECKRESERVEDLOCK;
        };
        *result = is_reserved.into();
    }
    ffi::SQLITE_OK
}
