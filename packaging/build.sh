#!/usr/bin/env bash
# usage: packaging/build.sh DIR
# Packs each binary DIR/belay-OS-ARCH into a wheel and an npm package, and leaves those in DIR, with a Docker context.
set -euo pipefail
shopt -s extglob nullglob

[[ $# == 1 && -d $1 ]] || { echo "usage: $0 DIR, where DIR holds binaries with names such as belay-linux-amd64" >&2; exit 2; }
out=$(cd "$1" && pwd)
root=$(cd "$(dirname "$0")/.." && pwd)
source "$root/clients/toolchain.sh"

# describe OS-ARCH sets the platform's wheel tags, and its names in Node.js.
describe() {
  case $1 in
  # A static binary needs no C library, so one wheel serves both kinds of Linux.
  linux-amd64) tags=manylinux_2_17_x86_64.manylinux2014_x86_64.musllinux_1_1_x86_64 os=linux cpu=x64 ;;
  linux-arm64) tags=manylinux_2_17_aarch64.manylinux2014_aarch64.musllinux_1_1_aarch64 os=linux cpu=arm64 ;;
  # Go 1.26 builds for macOS 12 and later.
  darwin-amd64) tags=macosx_12_0_x86_64 os=darwin cpu=x64 ;;
  darwin-arm64) tags=macosx_12_0_arm64 os=darwin cpu=arm64 ;;
  windows-amd64) tags=win_amd64 os=win32 cpu=x64 ;;
  windows-arm64) tags=win_arm64 os=win32 cpu=arm64 ;;
  *) echo "no package is defined for $1: add it to describe in $0, or use 'make release'" >&2 && exit 2 ;;
  esac
}

# pack_wheel BINARY NAME adds the binary to the pure wheel, as a script.
pack_wheel() {
  local tree
  wheel unpack --dest "$work/wheel" "$work"/pure/*.whl >/dev/null
  tree=$(echo "$work"/wheel/*)
  mkdir -p "$tree/${tree##*/}.data/scripts"
  install -m 755 "$1" "$tree/${tree##*/}.data/scripts/$2"
  {
    grep -E '^(Wheel-Version|Generator):' "$tree"/*.dist-info/WHEEL
    echo "Root-Is-Purelib: false"
    tr . '\n' <<<"$tags" | sed 's/^/Tag: py3-none-/'
  } >"$work/WHEEL"
  mv "$work/WHEEL" "$tree"/*.dist-info/
  wheel pack --dest-dir "$out" "$tree" >/dev/null
  rm -r "$work/wheel"
}

# pack_binary BINARY NAME makes the npm package of one platform, and adds it to the client's optional dependencies.
pack_binary() {
  local name=belay-client-$os-$cpu tarball
  mkdir -p "$work/$name/bin"
  install -m 755 "$1" "$work/$name/bin/$2"
  echo '{"private": true, "preferUnplugged": true}' >"$work/$name/package.json"
  npm pkg set --prefix "$work/$name" name="$name" version="$version" "os[]=$os" "cpu[]=$cpu" \
    description="The belay binary for $os on $cpu."
  tarball=$(npm pack --pack-destination "$out" "$work/$name")
  # A version here would make npm ask a registry, where anyone may hold the name. This is read beside the client's tarball.
  npm pkg set --prefix "$work/client" "optionalDependencies.$name=file:$tarball"
}

binaries=("$out"/belay-!(client-*))
((${#binaries[@]})) || { echo "$out holds no binary with a name such as belay-linux-amd64" >&2; exit 2; }

work=$(mktemp -d)
trap 'rm -r "$work"' EXIT
python_env packaging --requirement "$root/packaging/requirements.txt"
PATH=$cache/packaging/bin:$PATH
pyproject-build -qq --wheel --no-isolation --outdir "$work/pure" "$root/clients/python"

# Only the built client has the launcher. One from the clone has no binary, and would hide a belay that is on PATH.
mkdir "$work/client"
cp -R "$root"/clients/typescript/{package.json,README.md,dist} "$work/client"
npm pkg set --prefix "$work/client" bin.belay=dist/launcher.js
npm pkg set --prefix "$work/client" --json private=true
version=$(node -p 'require(process.argv[1]).version' "$work/client/package.json")

for binary in "${binaries[@]}"; do
  platform=${binary##*/belay-} name=belay
  [[ $platform != *.exe ]] || platform=${platform%.exe} name=belay.exe
  describe "$platform"
  echo "packing $platform"
  pack_wheel "$binary" $name
  pack_binary "$binary" $name
  if [[ $os == linux ]]; then
    mkdir -p "$out/docker"
    install -m 755 "$binary" "$out/docker"
    cp "$root/packaging/Dockerfile" "$out/docker"
  fi
done
npm pack --pack-destination "$out" "$work/client" >/dev/null
