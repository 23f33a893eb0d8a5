#!/bin/sh
# Unpacks Debian's headless Chromium, and the libraries that this system lacks, into a folder. Needs no root.
set -eu
folder=$1
mkdir -p "$folder/apt/lists/partial" "$folder/apt/archives/partial"

private_apt() {
  apt-get -qq -o Dir::State::Lists="$folder/apt/lists" -o Dir::Cache="$folder/apt" -o Debug::NoLocking=true \
    -o APT::Sandbox::User="$(id -un)" "$@"
}

private_apt update
private_apt install --yes --download-only --reinstall --no-install-recommends chromium-headless-shell chromium-common
for package in "$folder"/apt/archives/*.deb; do
  dpkg-deb --extract "$package" "$folder"
done
rm -rf "$folder/apt"

cat >"$folder/chromium" <<'SCRIPT'
#!/bin/sh
folder=$(dirname "$0")
libraries="$folder/usr/lib/$(uname -m)-linux-gnu"
LD_LIBRARY_PATH="$libraries:$libraries/pulseaudio" exec "$folder/usr/lib/chromium/chromium-headless-shell" "$@"
SCRIPT
chmod +x "$folder/chromium"
