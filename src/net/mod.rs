//! TCP and name look-ups, shaped like `std::net`. A ULT that has to wait yields, and an OS thread sleeps.
//!
//! ```
//! use std::io::{Read, Write};
//! use roving::net::{TcpListener, TcpStream};
//!
//! let listener = TcpListener::bind("127.0.0.1:0")?;
//! TcpStream::connect(listener.local_addr()?)?.write_all(b"hello")?;
//! let mut text = String::new();
//! listener.accept()?.0.read_to_string(&mut text)?;
//! assert_eq!(text, "hello");
//! # Ok::<(), std::io::Error>(())
//! ```

mod address;
mod tcp;

pub use address::ToSocketAddrs;
pub use tcp::{TcpListener, TcpStream};
