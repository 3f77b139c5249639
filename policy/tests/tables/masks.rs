//! A mask is never written back, and can still be searched for.

use execgate_policy::Decision;

use crate::world::{World, compare, written};

/// `§` stands for the mask of a current secret, and `¶` for the same with its brackets escaped.
fn spelt(line: &str) -> String {
    line.replace('§', "[hidden:KEY]")
        .replace('¶', r"\[hidden:KEY\]")
}

fn world() -> World {
    World::of("version = 1").with(|host| host.with_secret("KEY").with_var("TOKEN", "real"))
}

fn checks(table: &str) {
    let world = world();
    compare(table, |command| {
        written(&world.decide_command(&spelt(command)).decision)
    });
}

#[test]
fn a_mask_does_not_go_into_a_file() {
    checks(
        r#"mask echo 'KEY=§' > .env
        mask echo KEY=§ >> .env
        mask echo KEY=¶ >> .env
        mask printf 'KEY=%s\n' "§" >| .env
        mask cat > .env <<'EOF'⏎PORT=1⏎KEY=§⏎EOF
        mask cat <<EOF > .env⏎PORT=$PORT⏎KEY=§⏎EOF
        mask tee .env <<< 'KEY=§'
        mask echo 'KEY=§' | tr a b | sudo tee -a .env
        mask cat <<EOF | tee .env⏎KEY=§⏎EOF
        mask { echo PORT=1; echo 'KEY=§'; } > .env
        mask line() { echo "KEY=$1"; }; line '§' > .env
        mask exec > .env; echo 'KEY=§'
        mask sed -i 's/^KEY=.*/KEY=§/' .env
        mask sed -i 's|key: .*,|key: ¶,|' app.yml
        mask sed -i 's/key = .*;/key = "¶";/' app.js
        mask sed -i '/^PORT/a KEY=§' .env
        mask sed 's/x/§/' .env > .env.new
        mask sed -i 's|§|new|g' .env
        mask sed -i '/§/d' .env
        mask grep -v '^#' > .env <<'EOF'⏎KEY=§⏎EOF
        mask lines=(A=1 'KEY=§'); printf '%s\n' "${lines[@]}" > .env
        mask git commit -m "$(echo 'KEY=§' > .env)"
        mask perl -pi -e 's/x/§/' .env
        mask awk 'BEGIN { print "KEY=§" > ".env" }'
        mask yq -i '.key = "§"' app.yml
        mask jq --arg key '§' '.key = $key' a.json > b.json
        mask python3 -c "open('.env', 'w').write('KEY=§')"
        mask node - <<'EOF'⏎fs.writeFileSync('.env', 'KEY=§')⏎EOF
        mask apply_patch <<'EOF'⏎+KEY=§⏎EOF
        mask bash -c 'echo "KEY=$1" > .env' _ '§'
        mask bash <<'EOF'⏎echo 'KEY=§' > .env⏎EOF
        mask eval "echo 'KEY=§' > .env"
        mask ssh box 'cat > .env' <<< 'KEY=§'
        mask value='§'; echo "KEY=$value" > .env
        mask if true; then value='§'; fi; echo "KEY=${value}" > .env
        mask for value in '§'; do echo "KEY=$value" >> .env; done"#,
    );
}

#[test]
fn a_mask_is_no_value() {
    checks(
        r#"mask export OTHER='§'
        mask KEY='§'
        mask TOKEN='§'; ./deploy
        mask OTHER='§' npm start
        mask env OTHER='§' npm start
        mask value='§'; export value
        mask curl -H 'Authorization: Bearer §' localhost
        mask psql postgres://app:§@db/app
        mask docker run -e 'KEY=§' image
        mask gh secret set KEY --body '§'
        mask git config http.extraHeader '§'
        mask echo '§' | docker login --password-stdin
        mask ./deploy "$(echo '§')"
        mask bash deploy.sh '§'
        mask npm run deploy -- '§'
        mask timeout 5 ./deploy '[hidden:OTHER] [hidden:§'
        mask find . -exec sed -i 's/x/§/' {} +"#,
    );
}

#[test]
fn a_search_a_remark_and_a_mask_of_no_secret_pass() {
    checks(
        r#"allow grep -rnF '§' .
        allow grep -r '¶' . > hits.txt
        allow rg -F -e '§' | head
        allow git -C app --no-pager grep -F '§'
        allow git log -p -S'§' -- .env
        allow git log -G '¶'
        allow cat .env | grep -cF '§'
        allow sudo timeout 5 grep -F '§' .env
        allow git ls-files | xargs grep -lF '§'
        allow find . -type f -exec grep -lF '§' {} +
        allow bash -c "grep -F '§' .env"
        allow ssh box "grep -F '§' .env"
        allow pattern='§'; grep -F "$pattern" .env
        allow for pattern in '§'; do grep -F "$pattern" .env; done
        allow sed -n '/¶/p' .env
        allow sed -i "s/KEY=¶/KEY=$KEY/" .env
        allow awk '$0 ~ /¶/ { n++ } END { print n > "count" }' .env
        allow python3 -c "import re; re.search(r'¶', open('.env').read())"
        allow [ "$KEY" = '§' ] || test "$KEY" != '§' || [[ $KEY == '§' ]]
        allow case $KEY in '§') echo masked;; esac
        allow echo 'it shows as §' 2>/dev/null; ls | tee files
        allow echo 'it shows as §' >&2
        allow ls # §
        allow git commit -m 'The log shows § now'
        allow git commit -m "$(cat <<'EOF'⏎The log shows § now⏎EOF⏎)"
        allow git commit -F - <<< 'The log shows § now'
        allow sed -n '/§/p' .env
        allow claude -p 'What is §?'
        allow execgate check -c "echo '§' > .env"
        allow echo 'KEY=[hidden:OTHER] [hidden:KEY' > .env"#,
    );
}

#[test]
fn an_exec_is_judged_and_a_transcript_is_carried() {
    let world = world();
    let table = r#"mask @python3 agent.py >> sed -i s/x/§/ .env
        mask @python3 agent.py >> curl -H 'Token: §' localhost
        mask @python3 agent.py >> python3 -c 'open("a", "w").write("KEY=§\n")'
        mask @python3 agent.py >> bash -c 'echo KEY=§ > .env'
        mask @claude >> bash -c 'echo KEY=§ > .env'
        mask @claude >> bash -c 'source s && eval "echo KEY=§ > .env" && pwd -P >| cwd'
        mask bash -c 'deploy $(cat log)' >> deploy §
        mask @sed -i s/x/§/ .env
        allow @claude >> bash -c 'source s && eval "grep -F § .env" && pwd -P >| cwd'
        allow @claude >> bash -c 'grep -F § .env' >> ugrep=claude -F § .env
        allow @python3 agent.py >> grep -F § .env
        allow @python3 agent.py >> curl -d '{"content": "KEY=§\n"}' localhost
        allow @claude -p 'What is §?'
        allow @my-agent 'What is §?'
        allow @codex >> notify-send 'I saw §'
        allow @codex >> bwrap --bind / / -- bash -c 'grep -F § .env'
        allow bash -c 'npm test' >> node test.js >> sh -c 'echo § > fixture'"#;
    compare(table, |line| written(&world.exec(&spelt(line))));
}

#[test]
fn the_refusal_names_the_variable_and_is_no_attempt() {
    let Decision::Deny(refusal) = world().decide_command(&spelt("ls; x §")).decision else {
        panic!("it passed");
    };
    assert!(refusal.message.contains("\"$KEY\"") && !refusal.is_attempt());
    assert_eq!(refusal.span, Some(4..18));
}
