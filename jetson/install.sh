#!/usr/bin/env bash
# Installs edgefire on JetPack 6 or 7, on top of the system's TensorRT and OpenCV.
set -euo pipefail

usage() {
    cat <<'TEXT'
Usage: sudo jetson/install.sh [OPTIONS]

  --wheels DIR      Install from this folder, with no network.
  --download DIR    Install nothing, but fill DIR for --wheels. Run it on the same JetPack.
  --prefix DIR      Where the program goes (/opt/edgefire). Another place gets no service.
  --jetpack 6|7     For a container, which does not say.
  --python PROGRAM  The Python that has the system's OpenCV (/usr/bin/python3).

DESTDIR is put before the paths of the service's files, for making system images.
TEXT
}

fail() {
    echo "Error: $1" >&2
    exit "${2:-1}"
}

here=$(dirname "$(readlink -f "$0")")
root=${DESTDIR:-}
prefix=$root/opt/edgefire python=/usr/bin/python3 wheels='' download='' jetpack=''
while (($#)); do
    case $1 in
    -h | --help) usage && exit ;;
    --wheels | --download | --prefix | --jetpack | --python)
        [[ -n ${2:-} ]] || fail "$1 needs a value." 2
        printf -v "${1#--}" %s "$2"
        shift 2
        ;;
    *) usage >&2 && fail "There is no option $1." 2 ;;
    esac
done
prefix=$(realpath -m -- "$prefix")
with_service=false
[[ $prefix != "$(realpath -m -- "$root/opt/edgefire")" ]] || with_service=true

find_jetpack() {
    local release=$root/etc/nv_tegra_release l4t
    [[ -r $release ]] || fail "This is no Jetson: $release is missing. In a container, pass --jetpack." 2
    l4t=$(sed -nE '1s/^# R([0-9]+) \(release\), REVISION: ([0-9]+).*/\1.\2/p' "$release")
    case $l4t in
    36.[4-9]) jetpack=6 ;;
    38.* | 39.*) jetpack=7 ;;
    *) fail "This is L4T ${l4t:-unknown}, but edgefire needs JetPack 6.1 or later, or 7." 2 ;;
    esac
}

# Found, not imported: OpenCV 4.8 may refuse the old NumPy that we are about to replace.
need_module() {
    "$python" -c "import importlib.util, sys; sys.exit(not importlib.util.find_spec('$1'))" ||
        fail "$python lacks $1. Run: sudo apt install $2"
}

make_environment() {
    "$python" -m venv --system-site-packages "$1"
    pip=("$1/bin/python" -m pip --disable-pip-version-check)
    "${pip[@]}" install --quiet "${index[@]}" 'pip>=24' # Ubuntu 22.04's builds with the wrong setuptools
}

# From a copy, so that a root build leaves nothing in the checkout, and nothing stale gets in.
build_wheel() {
    mkdir "$scratch/source"
    (cd "$here/.." && cp -r pyproject.toml setup.py MANIFEST.in README.md LICENSE edgefire runtime "$scratch/source")
    "${pip[@]}" wheel --quiet --no-deps --wheel-dir "$1" "$scratch/source" ||
        fail "edgefire did not build. It needs: sudo apt install build-essential python3-dev"
}

# Tells pip that OpenCV is there. pip's own build has no GStreamer, and would hide the system's.
declare_system_opencv() {
    "$prefix/bin/python" - <<'PYTHON'
import pathlib, sysconfig, cv2

site = pathlib.Path(sysconfig.get_path("purelib"))
if not list(site.glob("opencv_python_headless-*.dist-info")):
    version = cv2.__version__.partition("-")[0]
    record = site / f"opencv_python_headless-{version}.dist-info"
    record.mkdir()
    (record / "METADATA").write_text(
        f"Metadata-Version: 2.1\nName: opencv-python-headless\nVersion: {version}\n"
        "Summary: A placeholder for the system's OpenCV\n"
    )
PYTHON
}

install_service() {
    id edgefire &>/dev/null ||
        useradd --system --user-group --home-dir /var/lib/edgefire --shell /usr/sbin/nologin edgefire
    for group in video render dialout; do
        if getent group $group >/dev/null; then usermod -aG $group edgefire; fi
    done
    mkdir -p "$root"/var/{cache,lib}/edgefire "$root/usr/local/bin" "$root/etc/edgefire"
    chown edgefire:edgefire "$root"/var/{cache,lib}/edgefire
    if [[ ! -e $root/etc/edgefire/flight.yaml ]]; then # it can come to hold passwords
        install -m 640 "$here/flight.yaml" "$root/etc/edgefire/flight.yaml"
        chown root:edgefire "$root/etc/edgefire/flight.yaml"
    fi
    install -D -m 644 "$here/edgefire.service" "$root/etc/systemd/system/edgefire.service"
    install -D -m 755 "$here/edgefire-as-service" "$root/usr/local/sbin/edgefire-as-service"
    ln -sfn /opt/edgefire/bin/edgefire "$root/usr/local/bin/edgefire"
    [[ -n $root ]] || systemctl daemon-reload
}

[[ -n $jetpack ]] || find_jetpack
pins=$here/jetpack$jetpack.txt
[[ -f $pins ]] || fail "--jetpack must be 6 or 7." 2
[[ -z $wheels || -z $download ]] || fail "Give --wheels or --download, not both." 2
index=()
if [[ -n $wheels ]]; then
    built=("$wheels"/edgefire-*.whl)
    [[ -f ${built[0]} && ${#built[@]} == 1 ]] ||
        fail "$wheels must hold one edgefire wheel. Fill an empty folder with --download." 2
    index=(--no-index --find-links "$wheels")
fi
if $with_service && [[ -z $download && -z $root && $EUID != 0 ]]; then
    fail "Run it with sudo, or choose a folder of your own with --prefix." 2
fi

export PYTHONNOUSERSITE=1 # what is in ~/.local is not there for the service
umask 022
need_module ensurepip python3-venv
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT

if [[ -n $download ]]; then
    make_environment "$scratch/environment"
    build_wheel "$scratch"
    built=("$scratch"/edgefire-*.whl)
    "${pip[@]}" wheel --quiet --wheel-dir "$download" -r "$pins" 'pip>=24' "${built[0]}[links]"
    cp "${built[0]}" "$download" # pip keeps a wheel of the same version that is already there
    rm -f "$download"/opencv_python_headless-*.whl
    echo "On the board, run: sudo jetson/install.sh --wheels $(printf %q "$download")"
    exit
fi

need_module cv2 nvidia-jetpack
make_environment "$prefix"
if [[ -z $wheels ]]; then
    build_wheel "$scratch"
    built=("$scratch"/edgefire-*.whl)
fi
"${pip[@]}" install --quiet --no-warn-conflicts "${index[@]}" -r "$pins"
declare_system_opencv
"${pip[@]}" install --quiet --no-warn-conflicts "${index[@]}" -r "$pins" "${built[0]}[links]"
"${pip[@]}" install --quiet --no-index --no-deps --force-reinstall "${built[0]}" # new code, same version
"$prefix/bin/python" -I -c 'from edgefire import Detector; Detector(device="cpu")'
"$python" -c 'import tensorrt' 2>/dev/null ||
    echo "Warning: $python cannot import tensorrt. Run: sudo apt install nvidia-jetpack" >&2

if $with_service; then
    install_service
    cat <<'TEXT'
Installed. To fly at every boot, edit /etc/edgefire/flight.yaml and run:
  sudo edgefire-as-service build --fp16
  sudo edgefire-as-service doctor
  sudo systemctl enable --now edgefire
TEXT
else
    echo "Installed. Next: $(printf %q "$prefix/bin/edgefire") build --fp16"
fi
