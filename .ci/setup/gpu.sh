# shellcheck shell=bash
# What the tests of backends, deploy, doctor and jetson need. None of it needs a GPU.
apt-get install -y --no-install-recommends g++ binutils shellcheck \
    python3-dev python3-venv python3-opencv gstreamer1.0-plugins-base gstreamer1.0-plugins-good

# tests/deploy/test_rtx.py reads the verbose log, whose form may change between versions.
python -m pip install 'cuda-bindings>=13,<14' 'nvidia-cuda-nvrtc>=13,<14' tensorrt-rtx==1.7.1.116

# TensorRT's bindings without its libraries. Empty ones in their place let the bindings import.
tensorrt_bindings() {
    local folder=$EDGEFIRE_TOOLS/$1 library
    rm -rf "$folder"
    python -m pip install --no-deps --target "$folder" "$2"
    local module=$folder/tensorrt_bindings/tensorrt.so
    nm -D -u "$module" |
        awk '$1 == "U" && $2 !~ /@|Py|^dl/ { print "int " $2 "(void) { return 0; }" }' >"$folder/empty.c"
    for library in $(readelf -d "$module" | grep -o 'libnv[^]]*'); do
        gcc -shared -fPIC "$folder/empty.c" -o "$folder/$library"
    done
}
tensorrt_bindings tensorrt-10.3 tensorrt-cu12-bindings==10.3.0
tensorrt_bindings tensorrt-newest tensorrt-cu13-bindings

# As on JetPack 6: Python 3.10, NumPy 1.21.5, NVRTC 12.6, and an OpenCV 4.8 unknown to pip.
jetpack=$EDGEFIRE_TOOLS/jetpack6
rm -rf "$jetpack" "$EDGEFIRE_TOOLS/debian-opencv"
micromamba create --yes --quiet --prefix "$jetpack/system" --channel conda-forge python=3.10 pip
"$jetpack/system/bin/python" -m pip install numpy==1.21.5 opencv-python-headless==4.8.0.76 \
    'nvidia-cuda-nvrtc-cu12==12.6.*' pytest
rm -r "$jetpack"/system/lib/python3.10/site-packages/opencv_python_headless-*.dist-info
jetson/install.sh --jetpack 6 --python "$jetpack/system/bin/python" --download "$jetpack/wheels"

# Debian's own Python and OpenCV, which has GStreamer.
jetson/install.sh --jetpack 6 --prefix "$EDGEFIRE_TOOLS/debian-opencv"
