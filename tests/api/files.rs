//! Files, whose calls go to the offload pool.

use std::io::{self, Seek, SeekFrom, Write};

use crate::support::*;

#[test]
fn files_are_written_and_read_back() {
    in_runtime(BACKENDS, || {
        let path = format!("{}/file-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
        let mut file = roving::fs::File::create(&path).unwrap();
        file.write_all(b"hello, world").unwrap();
        file.seek(SeekFrom::Start(0)).unwrap();
        file.write_all(b"J").unwrap();
        file.set_len(5).unwrap();
        assert_eq!(roving::fs::read_to_string(&path).unwrap(), "Jello");
        std::fs::remove_file(&path).unwrap();
        assert_eq!(roving::fs::read(&path).unwrap_err().kind(), io::ErrorKind::NotFound);
    });
}

#[test]
fn a_file_that_blocks_holds_up_no_ult() {
    in_runtime(ONE_WORKER, || {
        let path = format!("{}/fifo-{}", env!("CARGO_TARGET_TMPDIR"), std::process::id());
        assert!(std::process::Command::new("mkfifo").arg(&path).status().unwrap().success());
        // Opening either end of a FIFO blocks until the other is open.
        roving::scope(|scope| {
            scope.spawn(|| roving::fs::write(&path, "through").unwrap());
            assert_eq!(roving::fs::read(&path).unwrap(), b"through");
        });
        std::fs::remove_file(&path).unwrap();
    });
}
