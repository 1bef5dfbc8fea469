#!/bin/sh
set -eu
export SOURCE_DATE_EPOCH=1577836800 PYTHONHASHSEED=0 PIP_NO_INDEX=1 PIP_DISABLE_PIP_VERSION_CHECK=1
git init -q -b main
echo .venv >.gitignore
python3 -m venv .venv
mkdir -p wheel/greeter-1.0.dist-info
cd wheel
echo 'def main(): print("hello")' >greeter.py
printf 'Metadata-Version: 2.1\nName: greeter\nVersion: 1.0\n' >greeter-1.0.dist-info/METADATA
printf 'Wheel-Version: 1.0\nRoot-Is-Purelib: true\nTag: py3-none-any\n' >greeter-1.0.dist-info/WHEEL
printf '[console_scripts]\ngreet = greeter:main\n' >greeter-1.0.dist-info/entry_points.txt
: >greeter-1.0.dist-info/RECORD
touch -d 2020-01-01 . ./* ./*/*
python3 -m zipfile -c ../greeter-1.0-py3-none-any.whl greeter.py greeter-1.0.dist-info
cd ..
.venv/bin/pip -q install greeter-1.0-py3-none-any.whl
.venv/bin/greet
