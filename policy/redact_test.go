package policy_test

import (
	"strings"
	"testing"

	"guardfs/policy"
)

// In these lines, each @@ is a secret and ¶ a line break. They are strings, and are never run.
const withSecrets = `API_KEY=@@ npm test
export GITHUB_TOKEN="@@"; ls
PGPASSWORD='@@' psql -h db
MYSQL_PWD=@@ DB_PASS=@@ AWS_SECRET_ACCESS_KEY=@@ SECRET_KEY_BASE=@@ make
tool --password @@ --token=@@ --api-key '@@' --client-secret "@@" run
curl -H 'Authorization: Bearer @@' -H "X-Api-Key: @@" -H PRIVATE-TOKEN:@@ https://example.com
curl -H "authorization: token @@" -H 'Cookie: @@' "https://example.com/?a=1&access_token=@@&sig=@@"
curl -u admin:@@ example.com
curl -d '{"user":"a","password":"@@"}' -d "{\"token\": \"@@\"}" example.com
git clone https://me:@@@example.com/a.git
psql postgres://app:@@@db/app -c "alter user a with password '@@'"
mysql -uroot -p@@ shop
sshpass -p @@ ssh host
docker login -u me -p @@
echo @@ | docker login --password-stdin
echo "@@" | sudo -S ls
redis-cli -h cache -a @@ ping
aws configure set aws_secret_access_key @@
npm config set //example.com/:_authToken @@
gh secret set NAME --body @@
openssl enc -passin pass:@@
python3 -c "connect(password='@@')"
DB_PASSWORD_PROD=@@ GITHUB_PAT=@@ KEY=@@ TOKEN=$'@@' make ${API_TOKEN:-@@}
curl -fsSLu me:@@ -H 'api-key:@@' -d '{"secretKey":"@@"}' example.com
twine upload -u __token__ -p @@; cargo login @@
gh auth login --with-token <<< @@
curl -X POST \¶ -u me:@@ example.com; mysql -h db \¶ -p@@; tool --password \¶ @@
echo 'password: @@' > config.yml`

func TestRedact(t *testing.T) {
	for line := range strings.Lines(withSecrets) {
		line = strings.ReplaceAll(line, "¶", "\n")
		if got, want := policy.Redact(strings.ReplaceAll(line, "@@", "hunter2-X")), strings.ReplaceAll(line, "@@", policy.Redacted); got != want {
			t.Errorf("got  %swant %s", got, want)
		}
	}
	body := strings.Repeat("A1b2", 9)
	for _, token := range []string{"ghp_" + body, "sk-ant-" + body, "xoxb-" + body, "AKIA" + strings.Repeat("A1", 8), "eyJ" + body + "." + body + "." + body} {
		if got := policy.Redact("echo " + token + " > f"); got != "echo REDACTED > f" {
			t.Errorf("%s is left as %q", token, got)
		}
	}
	const head, tail = "cat > k <<E\n-----BEGIN RSA PRIVATE KEY-----", "-----END RSA PRIVATE KEY-----\nE"
	if got := policy.Redact(head + "\n" + body + "\n" + tail); got != head+policy.Redacted+tail {
		t.Errorf("a key is left as %q", got)
	}
}

func TestRedactLeavesTheRest(t *testing.T) {
	for _, command := range []string{
		`TOKEN=$(cat f) make`, `curl -H "Authorization: Bearer $TOKEN" https://example.com:8080/a@b`, `mkdir -p secrets/keys`, `grep -r password src`,
		`git commit --author me -m 'fix the token parser'`, `docker run -p 80:80 -u 1:1 app`, `echo $PWD; OLDPWD=/a`, `mysql -p shop`, `ssh git@example.com`,
		`docker login --password-stdin --username me`, `rm task-runner-configuration-file.txt`, `llm --max-tokens 5`, `rm secret.txt`,
		`grep "password=" a > /tmp/b; echo "done"`, `grep 'token=' f | tee b; echo 'done'`, `MAX_TOKENS=5 run`, `curl -u me https://example.com`,
	} {
		if got := policy.Redact(command); got != command {
			t.Errorf("%q becomes %q", command, got)
		}
	}
}
