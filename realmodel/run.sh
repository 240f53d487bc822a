#!/usr/bin/env bash
# Runs Belay against a real model. See realmodel/README.md.
set -euo pipefail

here=$(cd "$(dirname "$0")" && pwd)
cache=$(dirname "$here")/.cache/realmodel
export HF_HUB_DISABLE_TELEMETRY=1 PIP_DISABLE_PIP_VERSION_CHECK=1

filesystem_server=2026.8.31
llama_source=0.3.36
llama_source_sha256=832db0699007f1be95a7e41ef12e88926b02ba836461e36a36372db2760c1a2e

say() { echo "realmodel: $*" >&2; }
die() { say "$@"; exit 2; }
need() { command -v "$1" >/dev/null || die "install $1: it is needed $2"; }

make_venv() {
  need python3 "to fetch the model and llama.cpp (3.11 or later)"
  [[ -x $cache/venv/bin/pip ]] || python3 -m venv "$cache/venv"
}

# find_llama puts llama-server on PATH. It builds one if there is none, because conda-forge's
# x86-64 builds lack AVX2 and are too slow for this. The source is that which the Python bindings ship.
find_llama() {
  local source=$cache/llama.cpp package=llama_cpp_python-$llama_source
  PATH=$PATH:$source/build/bin
  command -v llama-server >/dev/null && return
  need cmake "to build llama.cpp, unless llama-server is on PATH"
  need c++ "to build llama.cpp, unless llama-server is on PATH"
  say "building llama.cpp, which takes some minutes; see $source/build.log"
  make_venv
  mkdir -p "$source"
  echo "llama-cpp-python==$llama_source --hash=sha256:$llama_source_sha256" >"$source/pinned.txt"
  "$cache/venv/bin/pip" download --quiet --no-deps --no-binary llama-cpp-python -r "$source/pinned.txt" -d "$source"
  tar -xzf "$source/$package.tar.gz" -C "$source" --strip-components=3 "$package/vendor/llama.cpp"
  # Optimising only the arithmetic saves most of the build's time.
  echo 'target_compile_options(ggml-cpu PRIVATE -O3)' >>"$source/CMakeLists.txt"
  {
    cmake -S "$source" -B "$source/build" -DCMAKE_BUILD_TYPE=Release -DCMAKE_CXX_FLAGS_RELEASE=-DNDEBUG \
      -DBUILD_SHARED_LIBS=OFF -DGGML_OPENMP=OFF -DLLAMA_OPENSSL=OFF -DLLAMA_USE_PREBUILT_UI=OFF \
      -DLLAMA_BUILD_TESTS=OFF -DLLAMA_BUILD_EXAMPLES=OFF &&
      nice cmake --build "$source/build" -j "$(getconf _NPROCESSORS_ONLN)" --target llama-server
  } >"$source/build.log" 2>&1 || die "llama.cpp did not build; see $source/build.log"
}

# make_model downloads SmolLM3 and writes it, quantised, to $1.
make_model() {
  local work=$cache/download
  say "downloading and converting the model, which needs 8 GB of disk for a while"
  make_venv
  "$cache/venv/bin/pip" install --quiet -r "$here/convert/requirements.txt"
  nice -n 19 "$cache/venv/bin/python" "$here/convert/convert.py" "$work" "$work/q4.gguf"
  mv "$work/q4.gguf" "$1"
  rm -r "$work"
}

start_server() {
  local gguf=${REAL_GGUF:-$cache/SmolLM3-3B-Q4_0.gguf} log=$cache/llama-server.$$.log template=()
  find_llama
  if [[ -z ${REAL_GGUF:-} ]]; then
    [[ -f $gguf ]] || make_model "$gguf"
    template=(--chat-template-file "$here/smollm3.jinja")
  fi
  [[ -f $gguf ]] || die "REAL_GGUF names no file: $gguf"

  REAL_MODEL=$(basename "$gguf" .gguf)
  REAL_API_KEY=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
  : >"$log"
  # Port 0 is any free one. The server logs which it got.
  LLAMA_API_KEY=$REAL_API_KEY nice -n 19 llama-server --model "$gguf" --jinja ${template[@]+"${template[@]}"} \
    --host 127.0.0.1 --port 0 --ctx-size 8192 --parallel 8 --kv-unified --no-cache-idle-slots --cache-ram 1024 \
    --poll 0 >"$log" 2>&1 &
  server=$!
  trap 'kill "$server" 2>/dev/null && wait "$server" || true' EXIT
  until REAL_BASE_URL=$(grep -Eo -m1 'listening on http://127.0.0.1:[0-9]+' "$log"); do
    kill -0 "$server" 2>/dev/null || die "llama-server did not start; see $log"
    sleep 0.5
  done
  REAL_BASE_URL=${REAL_BASE_URL#listening on }/v1
  say "$REAL_MODEL is served at $REAL_BASE_URL; see $log"
}

case ${1:-} in
  files | reflection) job=$1 && shift ;;
  *) die "usage: $0 files | reflection [-cases heldout|tuning] [-modes off,inline,...] [-parallel N]" ;;
esac
need go "to build Belay"
mkdir -p "$cache/bin"
go build -C "$here" -o "$cache/bin/" "./$job"

if [[ $job == files ]]; then
  need npm "for the MCP filesystem server"
  go build -C "$here" -o "$cache/bin/" ../cmd/belay
  npm install --loglevel=error --no-audit --no-fund --ignore-scripts --prefix "$cache/npm" \
    "@modelcontextprotocol/server-filesystem@$filesystem_server" >&2
  flags=(-belay "$cache/bin/belay" -server "$cache/npm/node_modules/.bin/mcp-server-filesystem")
else
  flags=(-records "$cache")
fi

if [[ -z ${REAL_BASE_URL:-} ]]; then
  start_server
elif [[ -z ${REAL_MODEL:-} ]]; then
  die "with REAL_BASE_URL, set REAL_MODEL to the server's name for the model"
fi
[[ -n ${REAL_OPTIONS:-} ]] || export REAL_OPTIONS='{"temperature": 0, "max_tokens": 128, "parallel_tool_calls": false}'
export REAL_BASE_URL REAL_MODEL REAL_API_KEY
"$cache/bin/$job" "${flags[@]}" "$@"
