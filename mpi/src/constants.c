/* What needs macros of mpi.h that mpi-sys has no symbol for. raw/ declares it. */
#include <mpi.h>

void *const roving_mpi_in_place = MPI_IN_PLACE;
const MPI_Datatype roving_mpi_packed = MPI_PACKED;
const int roving_mpi_combiner_named = MPI_COMBINER_NAMED;
const int roving_mpi_combiner_contiguous = MPI_COMBINER_CONTIGUOUS;
const int roving_mpi_combiner_dup = MPI_COMBINER_DUP;
const int roving_mpi_combiner_resized = MPI_COMBINER_RESIZED;
const int roving_mpi_combiner_struct = MPI_COMBINER_STRUCT;
const int roving_mpi_tag_ub = MPI_TAG_UB;
const MPI_Op roving_mpi_no_op = MPI_NO_OP;
const MPI_Op roving_mpi_replace = MPI_REPLACE;

#ifdef MPICH_NUMVERSION
const unsigned roving_mpi_mpich = MPICH_NUMVERSION / 10000000;
#else
const unsigned roving_mpi_mpich = 0;
#endif

#ifdef OPEN_MPI
const unsigned roving_mpi_open_mpi = OMPI_MAJOR_VERSION;
#else
const unsigned roving_mpi_open_mpi = 0;
#endif

_Bool roving_mpi_is_exact(MPI_Op operation, MPI_Datatype datatype)
{
    static const MPI_Op operations[] = {MPI_MAX, MPI_MIN, MPI_MAXLOC, MPI_MINLOC, MPI_LAND,
                                        MPI_LOR, MPI_LXOR, MPI_BAND, MPI_BOR, MPI_BXOR};
    static const MPI_Datatype integers[] = {
        MPI_INT, MPI_UNSIGNED, MPI_LONG, MPI_UNSIGNED_LONG, MPI_LONG_LONG, MPI_UNSIGNED_LONG_LONG, MPI_SHORT,
        MPI_UNSIGNED_SHORT, MPI_SIGNED_CHAR, MPI_UNSIGNED_CHAR, MPI_INT8_T, MPI_INT16_T, MPI_INT32_T, MPI_INT64_T,
        MPI_UINT8_T, MPI_UINT16_T, MPI_UINT32_T, MPI_UINT64_T, MPI_AINT, MPI_COUNT, MPI_OFFSET, MPI_INTEGER};
    for (unsigned index = 0; index < sizeof operations / sizeof *operations; index++)
        if (operation == operations[index])
            return 1;
    for (unsigned index = 0; index < sizeof integers / sizeof *integers; index++)
        if (datatype == integers[index])
            return operation == MPI_SUM || operation == MPI_PROD;
    return 0;
}

/* The build script makes a Rust condition of this. */
#ifdef SHOW_MARKS
MARKS_ARE version == MPI_VERSION && subversion == MPI_SUBVERSION && longest_error == MPI_MAX_ERROR_STRING
#endif
