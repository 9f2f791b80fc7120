//! Ctrl-C, TERM and HUP, recorded in a flag that the run loop polls.

use std::io;
use std::sync::Arc;
use std::sync::atomic::{AtomicBool, AtomicUsize, Ordering};
use std::time::{Duration, Instant};

use signal_hook::consts::{SIGINT, SIGTERM};
use signal_hook::flag;

/// Catches the first signal. A second Ctrl-C ends the process at once, but a second TERM does
/// not, since `timeout` and schedulers send it both to a process and to its group.
pub struct Interrupt(Arc<AtomicUsize>);

impl Interrupt {
    pub fn catch() -> io::Result<Self> {
        let (code, has_received_sigint) =
            (Arc::new(AtomicUsize::new(0)), Arc::new(AtomicBool::new(false)));
        flag::register_conditional_default(SIGINT, has_received_sigint.clone())?;
        flag::register(SIGINT, has_received_sigint)?;
        for signal in [SIGINT, SIGTERM] {
            flag::register_usize(signal, code.clone(), 128 + signal as usize)?;
        }
        #[cfg(unix)]
        {
            use signal_hook::consts::{SIGCHLD, SIGHUP};
            // SAFETY: neither disposition runs code, and no handler of these signals is registered.
            let hangup_disposition = unsafe {
                // While SIGCHLD is ignored, as a parent may leave it, exit statuses are discarded.
                libc::signal(SIGCHLD, libc::SIG_DFL);
                libc::signal(SIGHUP, libc::SIG_IGN)
            };
            // Under `nohup`, the run must outlive its terminal.
            if hangup_disposition != libc::SIG_IGN {
                flag::register_usize(SIGHUP, code.clone(), 128 + SIGHUP as usize)?;
            }
        }
        let interrupt = Self(code.clone());
        fobo::interrupt_waits_when(move || interrupt.get_exit_code().is_some());
        Ok(Self(code))
    }

    /// The exit code by which shells report the signal, once one has been received.
    pub fn get_exit_code(&self) -> Option<u8> {
        Some(self.0.load(Ordering::SeqCst) as u8).filter(|&code| code != 0)
    }

    /// Sleeps for `duration` or until a signal, whose exit code it returns.
    pub fn sleep(&self, duration: Duration) -> Option<u8> {
        let deadline = Instant::now() + duration;
        while self.get_exit_code().is_none() && Instant::now() < deadline {
            std::thread::sleep(fobo::Run::POLL_INTERVAL);
        }
        self.get_exit_code()
    }
}

/// Makes a write past `ulimit -f` return an error instead of killing the process.
pub fn ignore_file_size_signal() -> io::Result<()> {
    #[cfg(unix)]
    flag::register(signal_hook::consts::SIGXFSZ, Arc::new(AtomicBool::new(false)))?;
    Ok(())
}
