#!/bin/sh
# Unpacks Debian's XRT, with the Python and the C library that it was built for, into one folder.
# It needs a Debian host but no root, and leaves the host's packages and lists as they are.
#
#   ci/unpack-xrt.sh FOLDER [MIRROR]      gives FOLDER/usr/bin/python3, which has pyxrt,
#                                         and FOLDER/usr/bin/c++, which finds XRT
set -eu

RELEASE=trixie
XRT_VERSION=2.25
PACKAGES="python3-xrt libxrt2 libxrt-npu2 libxrt-utils libxrt-utils-npu"
HEADERS="libxrt-dev/$RELEASE-backports uuid-dev"
PROGRAMS="python3 xclbinutil aiebu-asm aiebu-dump xrt-smi"
KEYRING=/usr/share/keyrings/debian-archive-keyring.gpg

fail() {
    echo "$0: $*" >&2
    exit 1
}

[ $# -ge 1 ] || fail "usage: $0 FOLDER [MIRROR]"
[ -f "$KEYRING" ] || fail "$KEYRING is missing: install debian-archive-keyring"
root=$(realpath -m "$1")
[ ! -e "$root" ] || fail "$root exists already"

# shellcheck disable=SC2016
mirror=${2:-$(apt-get indextargets --no-release-info --format '$(REPO_URI)' \
    "Release: $(. /etc/os-release && echo "$VERSION_CODENAME")" | head -n 1)}
[ -n "$mirror" ] || fail "apt has no source for this release: name a Debian mirror"

mkdir -p "$(dirname "$root")"
work=$(mktemp -d "$root.XXXXXX")
trap 'rm -rf "$work"' EXIT
mkdir -p "$work/lists/partial" "$work/archives/partial" "$work/empty" "$work/root"
: >"$work/status"

for suite in $RELEASE $RELEASE-backports; do
    echo "deb [signed-by=$KEYRING] $mirror $suite main"
done >"$work/sources.list"

# Read after the host's settings: its proxy stays, and its hooks, sources and state do not.
cat >"$work/apt.conf" <<CONF
#clear APT::Update;
#clear APT::Default-Release;
#clear DPkg;
Dir::State "$work";
Dir::State::lists "$work/lists";
Dir::State::status "$work/status";
Dir::Cache "$work";
Dir::Cache::archives "$work/archives";
Dir::Log "$work";
Dir::Etc::sourcelist "$work/sources.list";
Dir::Etc::sourceparts "$work/empty";
Dir::Etc::preferences "$work/status";
Dir::Etc::preferencesparts "$work/empty";
Acquire::Languages "none";
Acquire::AllowInsecureRepositories "false";
APT::Get::AllowUnauthenticated "false";
APT::Install-Recommends "false";
APT::Sandbox::User "$(id -un)";
CONF

# Plain trixie has an unrelated python3-xrt, so each package names the backports.
backports=$(for package in $PACKAGES; do echo "$package/$RELEASE-backports"; done)
apt-get -qq -c "$work/apt.conf" update --error-on=any
# shellcheck disable=SC2086
apt-get -qq -c "$work/apt.conf" install --download-only $backports patchelf
# Without what they depend on: the host's compiler brings the headers of its own C library.
# shellcheck disable=SC2086
(cd "$work/archives" && apt-get -qq -c "$work/apt.conf" download $HEADERS)

found=$(dpkg-deb --field "$work"/archives/python3-xrt_*.deb Version)
case ${found#*:} in
"$XRT_VERSION".*) ;;
*) echo "$0: Debian now has XRT $found; the tests were written for $XRT_VERSION" >&2 ;;
esac
for archive in "$work"/archives/*.deb; do
    dpkg-deb --extract "$archive" "$work/root"
done

# The programs get the folder's own loader and libraries. On LD_LIBRARY_PATH those would break
# the host's programs. patchelf 0.18 corrupts Python unless the search path is set first, alone.
libraries=usr/lib/x86_64-linux-gnu
loader=$libraries/ld-linux-x86-64.so.2
patch() {
    "$work/root/$loader" --library-path "$work/root/$libraries" "$work/root/usr/bin/patchelf" "$@"
}
for program in $PROGRAMS; do
    file=$(realpath "$work/root/usr/bin/$program")
    patch --force-rpath --set-rpath "$root/$libraries" "$file"
    patch --set-interpreter "$root/$loader" "$file"
done

# XRT needs newer libraries than the host may have, so those are looked up only when a program runs.
mkdir "$work/root/link"
ln -s "../$libraries/libxrt_coreutil.so" "../$libraries/libuuid.so" "$work/root/link"
cat >"$work/root/usr/bin/c++" <<SCRIPT
#!/bin/sh
exec g++ -isystem "$root/usr/include" -L "$root/link" "\$@" -Wl,--allow-shlib-undefined \\
    -Wl,--dynamic-linker="$root/$loader" -Wl,--disable-new-dtags,-rpath="$root/$libraries"
SCRIPT
chmod +x "$work/root/usr/bin/c++"

mv "$work/root" "$root"
echo "Unpacked XRT $found into $root"
