# Shared by clients/check.sh and interop/run.sh, which set $root. All that it installs is ignored by git.
# shellcheck shell=bash

cache=${root:?}/.cache/clients
uv_version=0.13.15
export DO_NOT_TRACK=1 PIP_DISABLE_PIP_VERSION_CHECK=1 UV_PYTHON_DOWNLOADS=never
export npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false npm_config_loglevel=error

for program in python3 node npm; do
  command -v $program >/dev/null || { echo "install $program: Python 3.11 and Node.js 20, or later" >&2; exit 2; }
done

# python_env NAME ARGS… makes the virtual environment $cache/NAME, and installs ARGS there.
python_env() {
  local venv=$cache/$1 uv=$cache/uv-$uv_version/bin/uv
  shift
  [[ -x $uv ]] || PIP_ROOT_USER_ACTION=ignore python3 -m pip install --quiet --no-warn-script-location --target "${uv%/bin/uv}" "uv==$uv_version"
  [[ -x $venv/bin/python ]] || "$uv" venv --quiet --python python3 "$venv"
  "$uv" pip install --quiet --python "$venv" "$@"
}

# node_env DIR installs DIR's locked packages, unless they are there already.
node_env() {
  [[ $1/node_modules/.package-lock.json -nt $1/package-lock.json ]] || (cd "$1" && npm ci --ignore-scripts >&2)
}

# find_belay exports BELAY as an absolute path, building the binary if BELAY is not set.
find_belay() {
  if [[ -z ${BELAY:-} ]]; then
    BELAY=$cache/belay
    go build -C "$root" -o "$BELAY" ./cmd/belay
  fi
  BELAY=$(command -v "$BELAY") || { echo "BELAY does not name a program" >&2; exit 2; }
  [[ $BELAY == /* ]] || BELAY=$PWD/$BELAY
  export BELAY
}
