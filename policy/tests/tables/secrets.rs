//! The `secrets` pack, and where shell text sends a command's output.

use super::world::world;

#[test]
fn a_credential_that_reaches_the_agent_is_asked_about() {
    world("").checks(
        r#"
        ask [secrets.token] gh auth token
        ask [secrets.token] gh auth token 2>&1
        ask [secrets.token] gh auth token -h example.com
        ask [secrets.token] gh auth token 2>/dev/null || echo none
        ask [secrets.token] gh auth token >&2
        ask [secrets.token] gh auth token > /dev/stdout
        ask [secrets.token] gh auth token | cat
        ask [secrets.token] gh auth token 2>&1 | /usr/bin/head -n 1 | tr -d '\n'
        ask [secrets.token] gh auth token | sudo tee token
        ask [secrets.token] (cd src; gh auth token) | cat
        ask [secrets.token] echo "token: $(gh auth token)"
        ask [secrets.token] cat <(gh auth token)
        ask [secrets.token] timeout 5 sh -c 'gh auth token'
        ask [secrets.token] token() { gh auth token; }; token
        ask [secrets.token] git credential-store --file x get
        ask [secrets.token] git-credential-store get
        ask [secrets.store] vault kv get -format=json secret/db | jq .
        ask [secrets.store] vault kv get -field=password secret/db
        ask [secrets.store] for name in a b; do pass show "$name"; done
        ask [secrets.store] sops -d secrets.yaml
        ask [secrets.store] python3 -m keyring get service me
        ask [secrets.cloud] ssh host aws sts get-session-token
        ask [secrets.cloud] aws configure get aws_secret_access_key
        ask [secrets.cloud] aws ssm get-parameter --name a --with-decryption
        ask [secrets.cloud] gcloud auth application-default print-access-token
        ask [secrets.cloud] gcloud secrets versions access latest --secret db
        ask [secrets.cloud] az keyvault secret show --name a --vault-name b
        ask [secrets.cloud] az storage account keys list -n a
        ask [secrets.cloud] kubectl -n shop get secret db -oyaml
        ask [secrets.cloud] kubectl config view --raw
        ask [secrets.hosting] heroku config:get DATABASE_URL
        "#,
    );
}

#[test]
fn one_that_is_captured_or_used_passes() {
    world("").checks(
        r#"
        allow export GH_TOKEN=$(gh auth token); x=`gh auth token`
        allow curl -H "Authorization: Bearer $(gh auth token)" example.com
        allow gh auth token > token; gh auth token >> token 2>&1; gh auth token &> token
        allow gh auth token >/dev/null 2>&1 && echo logged in
        allow gh auth token 2>/dev/null >&2
        allow gh auth token | wc -c; gh auth token | grep -q gho_; gh auth token | sha256sum | head
        allow gh auth token | cat > token; gh auth token | tee token > /dev/null
        allow gh auth token | head -n 1 | docker login --password-stdin
        allow x=$(gh auth token | head -n 1); x=$(sh -c 'gh auth token')
        allow { gh auth token; echo; } > token; sh -c 'gh auth token' > token
        allow echo "TOKEN=$(gh auth token)" >> .env; printf -v x %s "$(gh auth token)"
        allow echo "$(gh auth token)" | docker login --password-stdin
        allow token() { gh auth token; }; x=$(token)
        allow git config credential.helper '!gh auth git-credential'
        allow git -c credential.helper='!f() { echo "password=$(gh auth token)"; }; f' fetch
        allow gh auth token --help; vault kv get -h; echo gh auth token
        allow kubectl get secret db -o json | jq '.data | keys'
        allow kubectl get secret db -o jsonpath='{.metadata.name}'; kubectl describe secret db
        allow aws configure get region; aws sts get-caller-identity; aws ssm get-parameter --name a
        allow vault read sys/health; heroku config:get NODE_ENV; sops -e -i a.yaml; pass git push
        "#,
    );
}
