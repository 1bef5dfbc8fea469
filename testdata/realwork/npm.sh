#!/bin/sh
set -eu
export npm_config_offline=true npm_config_audit=false npm_config_fund=false npm_config_update_notifier=false
export npm_config_loglevel=error
git init -q -b main
echo node_modules >.gitignore
mkdir -p greeter/lib app
cd greeter
echo '{"name": "greeter", "version": "1.0.0", "main": "lib/1.js", "bin": {"greet": "cli.js"}}' >package.json
printf '#!/usr/bin/env node\nconsole.log(require("./lib/1.js"))\n' >cli.js
for i in $(seq 40); do echo "module.exports = $i + require('./$((i + 1)).js')" >"lib/$i.js"; done
echo 'module.exports = 0' >lib/41.js
npm pack
cd ../app
echo '{"name": "app", "version": "1.0.0"}' >package.json
npm install ../greeter/greeter-1.0.0.tgz >/dev/null
node_modules/.bin/greet
npm ci >/dev/null # deletes node_modules first
node -p 'require("greeter")'
