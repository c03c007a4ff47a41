# Sourced by the scripts in this folder. Sets $root to the project's root.
set -euo pipefail

root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
cache=${XDG_CACHE_HOME:-$HOME/.cache}/vmx

# Installs those of the named Debian packages that are missing.
install_packages() {
  local package missing=() as_root=()
  for package in "$@"; do
    [[ $(dpkg-query --show --showformat='${db:Status-Status}' "$package" 2>/dev/null) == installed ]] ||
      missing+=("$package")
  done
  ((${#missing[@]})) || return 0
  ((EUID == 0)) || as_root=(sudo)
  echo "Installing ${missing[*]}" >&2
  "${as_root[@]}" apt-get update -qq >&2
  "${as_root[@]}" env DEBIAN_FRONTEND=noninteractive apt-get install -qq --no-install-recommends "${missing[@]}" >&2
}

# Installs a requirements file, named from the root, into .venv, unless it is unchanged since the last time.
install_requirements() {
  local stamp=$root/.venv/installed/${1//\//-}
  cmp --quiet "$root/$1" "$stamp" && return 0
  echo "Installing $1 into .venv" >&2
  "$root/.venv/bin/python" -m pip install --quiet --disable-pip-version-check --requirement "$root/$1" >&2
  install -D --mode=644 "$root/$1" "$stamp"
}

debian_mirror() {
  apt-get indextargets --no-release-info --format '$(REPO_URI)' 'Release: bookworm' | awk 'NR == 1'
}

make_venv() {
  install_packages python3-venv
  [[ -x $root/.venv/bin/pip ]] || python3 -m venv "$root/.venv"
  install_requirements requirements.txt
}

# Installs packages of conda-forge into a folder, unless it has them. Usage: install_conda FOLDER ARCHITECTURE SPEC...
install_conda() {
  [[ $(cat "$1/specs" 2>/dev/null) == "${*:2}" ]] && return 0
  echo "Installing ${*:3} for $2" >&2
  "$root/.venv/bin/python" "$root/scripts/release/conda.py" "$@"
  echo "${*:2}" >"$1/specs"
}

# What the libraries and the commands need.
install_build_packages() {
  install_packages \
    ccache clang-19 cmake g++ lld-19 ninja-build pkg-config python3-pip libxml2-dev libzstd-dev llvm-19-dev zlib1g-dev \
    flatbuffers-compiler libflatbuffers-dev libprotobuf-dev protobuf-compiler \
    libcli11-dev libcpuinfo-dev libdlpack-dev libfmt-dev libspdlog-dev libxxhash-dev libzip-dev nlohmann-json3-dev "$@"
}

# Makes a build folder, unless it was last made in the same way. Further arguments go to CMake.
configure() {
  local folder=$1
  shift
  # With paths taken from the root, ccache serves every checkout.
  local arguments=("-DCMAKE_CXX_COMPILER_LAUNCHER=env;CCACHE_BASEDIR=$root;CCACHE_NOHASHDIR=1;ccache" "$@")
  [[ $* == *--toolchain* ]] || arguments+=(
    -DCMAKE_C_COMPILER=clang-19 -DCMAKE_CXX_COMPILER=clang++-19 -DCMAKE_{EXE,SHARED,MODULE}_LINKER_FLAGS=-fuse-ld=lld
  )
  [[ -f $folder/build.ninja && $(cat "$folder/arguments" 2>/dev/null) == "${arguments[*]}" ]] && return 0
  cmake --fresh -S "$root" -B "$folder" -G Ninja --log-level=WARNING --no-warn-unused-cli "${arguments[@]}" >&2
  echo "${arguments[*]}" >"$folder/arguments"
}

# The same with the tests, which need .venv.
configure_with_tests() {
  configure "$@" -DVMX_BUILD_TESTS=ON -DPython_EXECUTABLE="$root/.venv/bin/python" \
    -DVMX_ORT_HEADERS="$root/build/_deps/onnxruntime"
}
