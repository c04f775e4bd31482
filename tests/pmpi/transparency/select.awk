# Picks one case for each program. It reads the lines of MPICH's lists, each with its folder before the program's name.
# `is_mpich` is 1 if the MPI is MPICH.
#
# It prints `take PROGRAM RANKS WORD...` for those, and `leave REASON` for every other line. A program's other lines
# repeat the same calls with other sizes, datatypes, numbers of ranks or algorithms, which the interposer does not see.

function value(key,    field) {
    for (field = 3; field <= NF; field++)
        if (index($field, key) == 1) return substr($field, length(key) + 1) + 0
    return 0
}

function obstacle() {
    if (value("mem=") > 2) return "needs more than 2 GB of memory"
    if ($1 == "errors/spawn/badport") return "connects to another host"
    if ($1 ~ /^(init\/timeout|errors\/spawn\/connect_timeout)/) return "waits for a time limit of MPICH's to run out"
    if (/xfail=/) return "is marked by the suite as expected to fail"
    if (!is_mpich && $1 ~ /^errors\/comm\/too_many_/) return "counts on MPICH's small supply of communicators"
    if (/mpiexecarg=/) return "needs an option of MPICH's launcher"
    if (/env=MPIR_CVAR_/) return "repeats a case with one of MPICH's algorithms or settings forced"
    return ""
}

# The line that costs least is taken, or the first of those: the fewest ranks that include a peer, and among the
# generated datatypes, a message of 512 elements.
function cost() {
    return ($2 == 1 ? 1000 : 2 * $2) + (/arg=-seed=/ && !/arg=-(count|sendcnt)=512 /)
}

{
    reason = obstacle()
    if (reason == "" && ($1 in lines)) reason = "repeats a program with other ranks, arguments or datatypes"
    if (reason != "") print "leave", reason
    if (obstacle() != "") next
    if (!($1 in lines)) order[++programs] = $1
    else if (cost() >= costs[$1]) next
    costs[$1] = cost()
    # The number of random datatypes to try.
    if (value("arg=-testsize=") > 2) sub(/arg=-testsize=[0-9]+/, "arg=-testsize=2")
    line = $1 " " $2
    for (field = 3; field <= NF; field++)
        if ($field ~ /^(arg|env|resultTest|timeLimit)=/) line = line " " $field
    lines[$1] = line
}

END { for (program = 1; program <= programs; program++) print "take", lines[order[program]] }
