# Sourced by the scripts beside it: what building an MPI on the cache's Roving needs.

source "$(dirname "${BASH_SOURCE[0]}")/../cache.sh"
# The MPIs do not record where their libabt.so.1 is, and even Open MPI's compiler wrapper needs it.
export LD_LIBRARY_PATH=$cache/roving/lib${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}

# unpack_source PACKAGE VERSION SUITE: puts upstream's tarball, without Debian's patches, in $cache/src/PACKAGE.
# It reads the archive that apt is set up for, through lists of its own, and leaves the system's as they are.
unpack_source() {
    local package=$1 version=$2 suite=$3
    local tree=$cache/src/$package apt=$cache/apt/$package
    [[ -d $tree ]] && return

    local archive
    archive=$(apt-get indextargets --format '$(REPO_URI)' 'Label: Debian' | sed -n 1p)
    if [[ -z $archive ]]; then
        echo "apt knows no Debian archive: run apt-get update, or unpack $package $version as $tree" >&2
        return 1
    fi
    rm -rf "$apt"
    mkdir -p "$apt/lists/partial" "$apt/tree" "$cache/src"
    echo "deb-src [signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] $archive $suite main" >"$apt/sources.list"
    local options=(-o "Dir::Etc::SourceList=$apt/sources.list" -o Dir::Etc::SourceParts=/dev/null
        -o "Dir::State::Lists=$apt/lists" -o "Dir::Cache=$apt")
    logged "$apt/log" apt-get "${options[@]}" update --error-on=any
    (cd "$apt" && logged log apt-get "${options[@]}" source --download-only "$package")
    tar -xf "$apt/${package}_$version".orig.tar.?z -C "$apt/tree" --strip-components=1
    mv "$apt/tree" "$tree"
    rm -rf "$apt"
}
