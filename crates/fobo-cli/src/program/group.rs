//! A program and all the processes that it starts, which end together.

use std::io;
use std::process::{Command, ExitStatus};

use process_wrap::std::{ChildWrapper, CommandWrap, KillOnDrop};

/// The group is killed when this value is dropped, and when this process dies.
pub struct ProcessGroup {
    child: Box<dyn ChildWrapper>,
    #[cfg(unix)]
    #[cfg_attr(not(target_os = "linux"), expect(dead_code))]
    watchdog: Watchdog,
}

impl ProcessGroup {
    #[cfg(unix)]
    pub fn spawn(command: Command) -> io::Result<Self> {
        let describe = |error| io::Error::other(format!("its watchdog needs /bin/sh: {error}"));
        let mut watchdog = Watchdog::spawn().map_err(describe)?;
        let leader = process_wrap::std::ProcessGroup::leader();
        let child = CommandWrap::from(command).wrap(leader).wrap(KillOnDrop).spawn()?;
        watchdog.watch(child.id())?;
        Ok(Self { child, watchdog })
    }

    #[cfg(windows)]
    pub fn spawn(command: Command) -> io::Result<Self> {
        let request = process_wrap::std::JobObject;
        Ok(Self { child: CommandWrap::from(command).wrap(request).wrap(KillOnDrop).spawn()? })
    }

    /// The program's exit status, or `None` while it runs.
    pub fn poll_status(&mut self) -> io::Result<Option<ExitStatus>> {
        // Wait for the leader alone, through both wrappers. The group's wrapper loses the leader's
        // status if this process has adopted other members, as a container's first process does.
        self.child.inner_mut().inner_mut().try_wait()
    }

    /// Whether any process is left, as a program is after TERM has ended the shell that started it.
    #[cfg(unix)]
    pub fn has_members(&self) -> bool {
        // SAFETY: signal 0 only tests for existence.
        unsafe { libc::kill(-(self.child.id() as libc::pid_t), 0) == 0 }
    }

    /// `terminate` ends a whole job at once.
    #[cfg(windows)]
    pub fn has_members(&self) -> bool {
        false
    }

    /// Sends TERM to every process. An error means that all have already exited.
    pub fn terminate(&mut self) {
        #[cfg(unix)]
        let _ = self.child.signal(signal_hook::consts::SIGTERM);
        #[cfg(windows)]
        let _ = self.child.start_kill();
    }
}

/// Makes this process the parent of its programs' orphans. Otherwise, under an init process that
/// reaps none, their zombies would stay members of a group.
pub fn adopt_orphans() {
    #[cfg(target_os = "linux")]
    // SAFETY: this option takes no pointer.
    unsafe {
        libc::prctl(libc::PR_SET_CHILD_SUBREAPER, 1, 0, 0, 0);
    }
}

/// Reaps exited children, up to the first that is the leader or the watchdog of one of `groups`.
#[cfg(target_os = "linux")]
pub fn reap_orphans<'a>(groups: impl Iterator<Item = &'a ProcessGroup> + Clone) {
    let is_owned = |pid: u32| {
        let mut groups = groups.clone();
        groups.any(|g| g.child.id() == pid || g.watchdog.0.id() == pid)
    };
    loop {
        // SAFETY: `info` is a valid buffer, which stays zeroed if no child has exited.
        let pid = unsafe {
            let mut info = std::mem::zeroed();
            libc::waitid(libc::P_ALL, 0, &mut info, libc::WEXITED | libc::WNOHANG | libc::WNOWAIT);
            info.si_pid()
        };
        if pid <= 0 || is_owned(pid as u32) {
            return;
        }
        // SAFETY: the status pointer may be null.
        unsafe { libc::waitpid(pid, std::ptr::null_mut(), libc::WNOHANG) };
    }
}

#[cfg(not(target_os = "linux"))]
pub fn reap_orphans<'a>(_: impl Iterator<Item = &'a ProcessGroup>) {}

/// A process that kills a group when its pipe from this process closes, as it does on `kill -9`.
/// The parent-death signal would reach no grandchildren, and only Linux has it.
#[cfg(unix)]
struct Watchdog(std::process::Child);

#[cfg(unix)]
impl Watchdog {
    const SCRIPT: &str = "trap '' HUP INT TERM; read group || exit; read _; kill -KILL -$group";

    fn spawn() -> io::Result<Self> {
        use std::os::unix::process::CommandExt;
        use std::process::Stdio;

        let mut command = Command::new("/bin/sh");
        command.args(["-c", Self::SCRIPT]).env_clear().process_group(0);
        command.stdin(Stdio::piped()).stdout(Stdio::null()).stderr(Stdio::null()).spawn().map(Self)
    }

    fn watch(&mut self, group: u32) -> io::Result<()> {
        let line = format!("{group}\n");
        self.0.stdin.iter_mut().try_for_each(|pipe| io::Write::write_all(pipe, line.as_bytes()))
    }
}

#[cfg(unix)]
impl Drop for Watchdog {
    fn drop(&mut self) {
        let _ = self.0.kill();
        let _ = self.0.wait();
    }
}
