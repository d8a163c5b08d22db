# shellcheck shell=bash
# Real counterparts for tests/flight: an RTSP server, a broker, a ground station, a router and a browser.
apt-get install -y --no-install-recommends chromium ffmpeg fonts-dejavu-core mosquitto openssl
pip install --quiet "mavsdk>=4,<5" playwright
if [ ! -x "$EDGEFIRE_TOOLS/mediamtx/bin/mediamtx" ]; then
    micromamba create --yes --quiet --prefix "$EDGEFIRE_TOOLS/mediamtx" -c conda-forge mediamtx
fi
export PATH="$PATH:/usr/sbin:$EDGEFIRE_TOOLS/mediamtx/bin"
# MAVProxy is GPL: it has a folder of its own, and tests only start it as a program.
if [ ! -d "$EDGEFIRE_TOOLS/mavproxy/MAVProxy" ]; then
    pip install --quiet --no-deps --target "$EDGEFIRE_TOOLS/mavproxy" \
        "MAVProxy>=1.8.75" defusedxml future pynmeagps pyserial "setuptools<81"
fi
