#!/bin/sh
# Fills dist/ for the platforms given as OS/ARCH. "make dist" runs it and sets
# its variables. The same commit and Go version give the same bytes: nothing may
# depend on the time, the directory, the user, the umask or the machine's name.
set -eu
export LC_ALL=C TZ=UTC
umask 022

if ! "$GNU_TAR" --version | grep -q 'GNU tar'; then
	echo "make dist needs GNU tar: install it and run, for example, make dist GNU_TAR=gtar" >&2
	exit 1
fi

root=$PWD
rm -rf dist
mkdir dist
stage=$(mktemp -d)
trap 'rm -rf "$stage"' EXIT

# lay_out DIR: everything for $os and $arch, as it lies below a prefix.
lay_out() {
	mkdir "$1"
	GOOS=$os GOARCH=$arch GOAMD64=v1 GOARM64=v8.0 \
		"$GO" build -trimpath -buildvcs=false -ldflags "-s -w $GO_LDFLAGS" -o "$1/bin/sbx" ./cmd/sbx
	cp -R "$SHARE" "$1/share"
	for doc in README.md SECURITY.md docs; do
		if [ -e $doc ]; then cp -R $doc "$1/share/doc/sbx/"; fi
	done
	chmod -R u=rwX,go=rX "$1"
}

# archive NAME
archive() {
	"$GNU_TAR" -C "$stage" --format=ustar --sort=name --mtime="@$SOURCE_DATE_EPOCH" \
		--owner=0 --group=0 --numeric-owner -cf "dist/$1.tar" "$1"
	gzip -n "dist/$1.tar"
}

# packages NAME
packages() (
	# nfpm keeps the times of a tree's files, and the archive's are already fixed.
	"$GNU_TAR" -C "$stage" -xzf "dist/$1.tar.gz"
	cd "$stage/$1"
	gzip -n share/man/man1/sbx.1
	cp -R "$root/mk/deb" deb
	chmod -R u=rwX,go=rX deb
	for packager in deb rpm; do
		ARCH=$arch "$NFPM" package --config "$root/mk/nfpm.yaml" --packager $packager --target "$root/dist/$1.$packager"
	done
)

for platform in "$@"; do
	os=${platform%/*} arch=${platform#*/}
	name=sbx_${VERSION}_${os}_$arch
	lay_out "$stage/$name"
	archive "$name"
	if [ "$os" = linux ]; then packages "$name"; fi
done

cd dist
if command -v sha256sum >/dev/null; then sha256sum sbx_*; else shasum -a 256 sbx_*; fi >SHA256SUMS
cat SHA256SUMS
