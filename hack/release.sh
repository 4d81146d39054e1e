#!/bin/sh
# Writes a release into $DIST. `make release` sets the variables.
set -eu
number=${VERSION#v}
if ! echo "$number" | grep -Eq '^[0-9]+\.[0-9]+\.[0-9]+(-[0-9A-Za-z.-]+)?$'; then
  echo "VERSION is \"$VERSION\": tag the commit, or run make release VERSION=0.1.0" >&2
  exit 1
fi
if [ -n "$(ls -A "$DIST" 2>/dev/null)" ]; then
  echo "$DIST is not empty: remove it, or set DIST" >&2
  exit 1
fi
work=$(mktemp -d)
trap 'rm -rf "$work"' EXIT
mkdir -p "$DIST"

build() { GOOS=$os GOARCH=$arch go build -ldflags "$LDFLAGS -X $MODULE/internal/version.Version=$number" -o "$work/" "./cmd/$1"; }
checksums() { if command -v sha256sum >/dev/null; then sha256sum "$@"; else shasum -a 256 "$@"; fi; }

cp LICENSE hack/kubectl_complete-outrigger "$work"
cat >"$work/krew.yaml" <<END
apiVersion: krew.googlecontainertools.github.com/v1alpha2
kind: Plugin
metadata:
  name: outrigger
spec:
  version: v$number
  shortDescription: Manage the Outrigger multi-cluster scheduler
  description: Joins clusters, shows the fleet, and says why a pod waits.
  platforms:
END
for platform in $PLATFORMS; do
  os=${platform%/*} arch=${platform#*/}
  echo "Building for $platform"
  archive=kubectl-outrigger_${number}_${os}_$arch.tar.gz
  build kubectl-outrigger
  tar -czf "$DIST/$archive" -C "$work" kubectl-outrigger kubectl_complete-outrigger LICENSE
  cat >>"$work/krew.yaml" <<END
    - selector: {matchLabels: {os: $os, arch: $arch}}
      uri: $RELEASE_URL/$archive
      sha256: "$(checksums "$DIST/$archive" | cut -d ' ' -f 1)"
      bin: kubectl-outrigger
END
  if [ "$os" = linux ]; then
    build outrigger
    go run ./hack/image --binary "$work/outrigger" --arch "$arch" --tag "outrigger:$number" --output "$DIST/outrigger-image_${number}_$arch.tar"
  fi
done
cp "$work/krew.yaml" "$DIST/outrigger.yaml"
bin/helm package charts/outrigger --version "$number" --app-version "$number" --destination "$DIST"
(cd "$DIST" && checksums -- * >"$work/sums" && cp "$work/sums" checksums.txt)
