#!/bin/sh
# Makes the demo's picture, then sharpens and brightens it. Usage: command_line.sh [DEVICE]
set -e
device=${1:-cpu}
hotloop devices
hotloop demo --device "$device" -o photo.png
hotloop filter photo.png sharp.png --kernel sharpen --overwrite --device "$device"
hotloop add photo.png sharp.png bright.png --overwrite --device "$device"
