#!/bin/sh
exec "$(dirname "$0")/../MacOS/withy" ui
