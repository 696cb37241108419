//! Usage: ledger MILLISECONDS

use std::fs::File;
use std::os::unix::io::FromRawFd;

extern "C" {
    /// CPU time in microseconds.
    fn clock() -> i64;
}

mod books {
    pub trait Audit {
        fn audit(&self, until: i64) -> u64;
    }

    pub struct Account(pub u64);

    impl Audit for Account {
        #[inline(never)]
        fn audit(&self, until: i64) -> u64 {
            add_up(self.0, until) + 1
        }
    }

    #[inline(never)]
    fn add_up(mut sum: u64, until: i64) -> u64 {
        while unsafe { super::clock() } < until {
            for i in 0..1_000_000 {
                unsafe { std::ptr::write_volatile(&mut sum, i) };
            }
        }
        sum
    }
}

fn main() {
    let milliseconds: i64 = std::env::args().nth(1).unwrap().parse().unwrap();
    let sum = books::Audit::audit(&books::Account(1), milliseconds * 1000);
    drop(unsafe { File::from_raw_fd(1) });
    std::thread::sleep(std::time::Duration::from_secs(sum));
}
