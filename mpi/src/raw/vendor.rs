//! Which MPI this is, for the faults and habits that differ between them.
//!
//! An MPI's own `mpi.h` says so. That of the standard ABI serves them all, so there the library is asked.

use std::sync::LazyLock;

use mpi::ffi;

// SAFETY: constants.c defines them with these types, and never writes them.
unsafe extern "C" {
    safe static roving_mpi_open_mpi: u32;
    safe static roving_mpi_mpich: u32;
}

/// An implementation of MPI, with its major version.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Vendor {
    /// Open MPI.
    OpenMpi(u32),
    /// MPICH, or an MPI that derives from it.
    Mpich(u32),
    /// Any other.
    Other,
}

/// This process's MPI. It need not be initialised.
#[inline]
pub fn vendor() -> Vendor {
    static VENDOR: LazyLock<Vendor> = LazyLock::new(|| match (roving_mpi_open_mpi, roving_mpi_mpich) {
        (0, 0) => Vendor::described_as(&library_version()),
        (major, 0) => Vendor::OpenMpi(major),
        (_, major) => Vendor::Mpich(major),
    });
    *VENDOR
}

/// Whether it is Open MPI.
#[inline]
pub fn is_open_mpi() -> bool {
    matches!(vendor(), Vendor::OpenMpi(_))
}

/// Whether it is Open MPI 4 or older.
#[inline]
pub fn is_before_open_mpi_5() -> bool {
    matches!(vendor(), Vendor::OpenMpi(..5))
}

/// Whether it is MPICH.
#[inline]
pub fn is_mpich() -> bool {
    matches!(vendor(), Vendor::Mpich(_))
}

/// Whether it is MPICH 4 or older.
#[inline]
pub fn is_before_mpich_5() -> bool {
    matches!(vendor(), Vendor::Mpich(..5))
}

/// Whether it is MPICH 5 or newer.
#[inline]
pub fn is_from_mpich_5() -> bool {
    matches!(vendor(), Vendor::Mpich(5..))
}

fn library_version() -> String {
    let (mut text, mut length) = (vec![0_u8; ffi::MPI_MAX_LIBRARY_VERSION_STRING as usize], 0);
    // SAFETY: the call may be made at any time, and the text has the length that it asks for.
    unsafe { super::MPI_Get_library_version(text.as_mut_ptr().cast(), &mut length) };
    String::from_utf8_lossy(&text[..length as usize]).into_owned()
}

impl Vendor {
    fn described_as(version: &str) -> Self {
        let number_after = |name| {
            let (_, rest) = version.split_once(name)?;
            rest.split(|letter: char| !letter.is_ascii_digit()).find_map(|digits| digits.parse().ok())
        };
        number_after("Open MPI").map(Self::OpenMpi).or(number_after("MPICH").map(Self::Mpich)).unwrap_or(Self::Other)
    }
}

#[test]
fn a_library_is_known_by_its_version_text() {
    let open_mpi = "Open MPI v4.1.4, package: Debian OpenMPI, ident: 4.1.4";
    assert_eq!(Vendor::described_as(open_mpi), Vendor::OpenMpi(4));
    assert_eq!(Vendor::described_as("MPICH Version:      5.0.2\nMPICH Release date: Fri Sep 25"), Vendor::Mpich(5));
    assert_eq!(Vendor::described_as("Another MPI 7.0"), Vendor::Other);
    assert_eq!(Vendor::described_as(&library_version()), vendor());
}
