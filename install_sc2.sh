#!/usr/bin/env bash
# Install StarCraft II for Linux, the maps of SMAC and SMACv2, and the Python packages that drive them.
# Safe to repeat: finished steps are skipped, and an interrupted download is resumed.
set -euo pipefail

usage="usage: $0 [--version 4.10|4.6.2] [--accept-licence]
The game goes to \$SC2PATH, or else ~/StarCraftII. A second version goes to OtherVersions/VERSION in that directory.
SC2_URL, SMAC_MAPS_URL and SMACV2_MAP_URL name other sources for the downloads."
licence=http://blzdistsc2-a.akamaihd.net/AI_AND_MACHINE_LEARNING_LICENSE.html
version=4.10
accepted=false

fail() {
  echo "$*" >&2
  exit 1
}

while [ $# -gt 0 ]; do
  case $1 in
    --version) version=${2:-} && shift && [ $# -gt 0 ] || fail "$usage" ;;
    --version=*) version=${1#*=} ;;
    --accept-licence | --accept-license) accepted=true ;;
    -h | --help) echo "$usage" && exit ;;
    *) fail "$usage" ;;
  esac
  shift
done
case $version in
  4.10) build=75689 archive=SC2.4.10.zip ;;
  4.6.2) build=69232 archive=SC2.4.6.2.69232.zip ;;
  *) fail "Unknown version '$version'. Choose 4.10 or 4.6.2." ;;
esac
[ "$(uname -sm)" = "Linux x86_64" ] || fail "Blizzard's headless game is for Linux on x86-64 only."
for program in curl git unzip; do
  command -v $program >/dev/null || fail "Please install $program first."
done

game_directory=${SC2PATH:-$HOME/StarCraftII}
# Each version has its own .build.info and data, so two versions cannot share a directory.
other_builds=$(find "$game_directory/Versions" -maxdepth 1 -name 'Base*' ! -name "Base$build" 2>/dev/null || true)
if [ -n "$other_builds" ] && [ ! -d "$game_directory/Versions/Base$build" ]; then
  game_directory=$game_directory/OtherVersions/$version
elif [ -d "$game_directory/Versions/Base75689" ] && [ -d "$game_directory/Versions/Base69232" ]; then
  fail "$game_directory holds both 4.10 and 4.6.2, with mixed data. Remove it, and run this once for each version."
fi
download_directory=$game_directory/.install
maps_directory=$game_directory/Maps/SMAC_Maps

# download_file URL FILE: FILE exists only once it is complete.
download_file() {
  [ ! -f "$2" ] || return 0
  curl --fail --location --progress-bar --continue-at - --output "$2.part" "$1" ||
    fail "The download of $1 was interrupted. Run this again to resume it."
  mv "$2.part" "$2"
}

# install_archive URL ARCHIVE MEMBER DESTINATION [unzip options]: copy the archive's directory MEMBER to DESTINATION.
# A marker file exists until the copy is complete.
install_archive() {
  local url=$1 zip=$download_directory/$2 member=$3 destination=$4 unpacked=$download_directory/unpacked status=0
  shift 4
  mkdir -p "$download_directory" "$destination"
  touch "$zip.unfinished"
  download_file "$url" "$zip"
  rm -rf "$unpacked"
  unzip -q "$@" "$zip" -d "$unpacked" </dev/null || status=$?
  [ $status -ne 50 ] || fail "The disk is full. Free some space and run this again."
  if [ $status -gt 1 ] || [ ! -d "$unpacked/$member" ]; then
    rm -rf "$zip" "$unpacked"
    fail "The archive from $url is corrupt, and was removed. Run this again to download it again."
  fi
  cp --archive --link --remove-destination "$unpacked/$member/." "$destination"
  rm -rf "$unpacked" "$zip" "$zip.unfinished"
}

if [ -x "$game_directory/Versions/Base$build/SC2_x64" ] && [ ! -e "$download_directory/$archive.unfinished" ]; then
  echo "StarCraft II $version is already in $game_directory."
else
  if ! $accepted; then
    echo "StarCraft II $version is a download of about 4 GB. Unpacking it means that you accept Blizzard's"
    echo "AI and Machine Learning License: $licence"
    read -r -p "Do you accept it? [yes/no] " answer || true
    [[ ${answer,,} =~ ^y(es)?$ ]] || fail "The licence was not accepted, so nothing was installed."
  fi
  game_url=${SC2_URL:-https://blzdistsc2-a.akamaihd.net/Linux/$archive}
  install_archive "$game_url" $archive StarCraftII "$game_directory" -P iagreetotheeula
  echo "StarCraft II $version is now in $game_directory."
fi

if [ -f "$maps_directory/3m.SC2Map" ] && [ ! -e "$download_directory/SMAC_Maps.zip.unfinished" ]; then
  echo "SMAC's maps are already installed."
else
  maps_url=${SMAC_MAPS_URL:-https://github.com/oxwhirl/smac/releases/download/v0.1-beta1/SMAC_Maps.zip}
  install_archive "$maps_url" SMAC_Maps.zip SMAC_Maps "$maps_directory"
fi
rmdir --ignore-fail-on-non-empty "$download_directory" 2>/dev/null || true

# The commit is the one in requirements-sc2.txt. The Python package does not include the map.
smacv2_source=https://raw.githubusercontent.com/oxwhirl/smacv2/577ab5a2cff2391f8df582da5731ea9cd6adf3c6
smacv2_map_url=${SMACV2_MAP_URL:-$smacv2_source/smacv2/env/starcraft2/maps/SMAC_Maps/32x32_flat.SC2Map}
download_file "$smacv2_map_url" "$maps_directory/32x32_flat.SC2Map"

source "$(dirname "$0")/scripts/environment.sh" requirements.txt
install_requirements requirements-sc2.txt --no-deps
echo "Done. Try: ./run.sh --config=graphcomm --env-config=sc2 with env_args.map_name=MMM2"
