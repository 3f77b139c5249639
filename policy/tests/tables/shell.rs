//! The static check judges what the shell would run, and nothing else.

use execgate_policy::{ShellInput, is_shell, shell_call, split_words};

use crate::world::{NAMES, world};

#[test]
fn text_that_does_not_run() {
    world(NAMES).checks(
        r#"
        allow cat > a.py <<'E'⏎# deliberately⏎format(x)⏎rm -rf /⏎$(rm x)⏎E
        allow cat <<E⏎rm x \$(rm x) \`rm x\` it's "so"⏎E
        allow cat <<E⏎E ⏎rm x⏎E
        allow cat <<E⏎a\⏎E⏎rm x⏎E
        allow cat <<\E <<"F"⏎$(rm x)⏎E⏎$(rm y)⏎F
        allow cat <<''⏎rm x⏎⏎ls
        allow cat <<E⏎rm x
        allow git commit -m "$(cat <<'E'⏎don't rm (it⏎E⏎)"
        allow x=$(cat <<E⏎rm x⏎E)
        allow echo 'rm x' "rm x" '$(rm x)' "\$(rm x)" $'\'; rm x' \; rm x # ; rm x
        allow echo a#b $ "$" "" \
        allow rm=1 format=2 ls; kill=(rm x); echo $rm ${format} ${#kill[@]} ${x:-'$(rm x)'}
        allow case $x in rm) ls;; (kill|format) ;; esac
        allow echo $(case x in rm) echo;; esac) rm x
        allow for rm in rm kill; do echo done; done
        allow [[ $x =~ ^mode=(dev|prod)$ || $x =~ ^v=(([0-9]+)\.x) ]] && echo y
        allow [[ $l =~ ^(.*)( #.*)?$ && $l =~ a|#b ]]; [[ -f a &&⏎# don't follow⏎! -L a ]]
        allow for x do case $x in a) :;; esac; done; select x do case $x in a) :;; esac; done
        allow x=$(cat <<E⏎a⏎E )
        allow a[(i+1)%2]=x; a[$i+(1)]+=y
        allow [[ rm == kill || -f format && $x =~ ^(rm|#kill)$ ]] && (( rm << kill ))
        allow command -v rm; type rm; which rm; hash rm; man rm; sudo -l rm x
        allow git rm x; docker run --rm alpine ls; npm run format; ./format.sh; rmdir x
        allow ls @(rm|kill) > rm 2>&1 < kill {fd}>&-
        allow format() { echo; }; format x; function kill { :; }; kill 1
        allow rm; rm -f; rm -rf --
        allow alias rm='rm -i'; trap - EXIT; trap -p; trap '' INT
        allow bash -n -c 'rm x'; bash --version; bash -c
        allow bash -c 'echo "$1"' rm x
        allow echo rm x | cat; echo ls | sh; echo 'rm x' > f | sh
        allow python -c 'import os; os.system("rm x")'
        allow find . -name rm -o -exec echo rm {} \;
        allow ssh -l rm kill ls; sudo -u rm ls; timeout -s kill 5 ls; xargs -I rm echo
        allow env; ionice -p 1 rm x
        allow echo {1..100000} {a,b}{1..9}{1..9}{1..9}{1..9} {} {a} a{b ~nobody ~"x"
        allow time; ! ! true; time -p ls |& cat
        "#,
    );
}

#[test]
fn quoting_and_expansion() {
    world(NAMES).checks(
        r#"
        deny [blocked_commands:rm] 'r''m' x
        deny [blocked_commands:rm] r\m x
        deny [blocked_commands:rm] "r"m"" x
        deny [blocked_commands:rm] r\⏎m x
        deny [blocked_commands:rm] "r\⏎m" x
        deny [blocked_commands:rm] $"rm" x
        deny [blocked_commands:rm] $'\x72\155' x
        deny [blocked_commands:rm] $'\u0072\U0000006d\0junk' x
        deny [blocked_commands:rm] $'rm\c@' x
        deny [blocked_commands:rm] RM x
        deny [blocked_commands:rm] /bin/../bin/rm x
        deny [blocked_commands:rm] "$dir"/rm x
        deny [blocked_commands:rm] ~/bin/rm x
        deny [blocked_commands:rm] build/tool x
        deny [blocked_commands:rm] {rm,x}
        deny [blocked_commands:rm] {,} r{m,} x
        deny [blocked_commands:rm] r{m..m} x
        deny [blocked_commands:rm] {r{m,n},x}
        deny [blocked_commands:rm] A=1 b[2]+=3 >f 2>&1 rm x
        deny [blocked_commands:rm] rm -- -x
        deny [blocked_commands:rm] rm $x
        deny [blocked_commands:kill] kill -0 1
        "#,
    );
}

#[test]
fn substitutions() {
    world(NAMES).checks(
        r#"
        deny [blocked_commands:rm] echo $(rm x)
        deny [blocked_commands:rm] echo "a $(echo $(echo $(echo "$(rm x)")))"
        deny [blocked_commands:rm] echo `rm x`
        deny [blocked_commands:rm] echo "`echo \`rm x\``"
        deny [blocked_commands:rm] echo "$\⏎(rm x)"
        deny [blocked_commands:rm] cat <(rm x)
        deny [blocked_commands:rm] ls > >(rm x)
        deny [blocked_commands:rm] ls > "$(rm x)"
        deny [blocked_commands:rm] cat <<< $(rm x)
        deny [blocked_commands:rm] cat <<E⏎'$(rm x)'⏎E
        deny [blocked_commands:rm] cat <<-E⏎	`rm x`⏎	E
        deny [blocked_commands:rm] cat <<A; cat <<B⏎A⏎$(rm x)⏎B
        deny [blocked_commands:rm] cat <<-E⏎	E⏎rm x
        deny [blocked_commands:rm] wc -l <<END; rm -rf ./records⏎text⏎END
        deny [blocked_commands:rm] a=$(rm x)
        deny [blocked_commands:rm] a=(1 # c⏎ $(rm x))
        deny [blocked_commands:rm] a[$(rm x)]=1
        deny [blocked_commands:rm] echo ${a:-$(rm x)}
        deny [blocked_commands:rm] echo "${a:-'$(rm x)'}"
        deny [blocked_commands:rm] echo ${a/b/`rm x`}
        deny [blocked_commands:rm] echo ${a:?$(rm x)}
        deny [blocked_commands:rm] echo ${a-<(rm x)}
        deny [blocked_commands:rm] echo ${a['$(rm x)']}
        deny [blocked_commands:rm] echo $((1 + $(rm x)))
        deny [blocked_commands:rm] echo $[a["1"] + $(rm x)]
        deny [blocked_commands:rm] echo $((rm x) )
        deny [blocked_commands:rm] (( a = '$(rm x)' ))
        deny [blocked_commands:rm] ((1 << 2))⏎rm x
        deny [blocked_commands:rm] [[ -n $(rm x) ]]
        deny [blocked_commands:rm] echo [[ ; rm x; echo ]]
        deny [blocked_commands:rm] case $(rm x) in *) esac
        deny [blocked_commands:rm] case x in $(rm x)) ;; esac
        deny [blocked_commands:rm] for a in $(rm x); do :; done
        deny [blocked_commands:rm] for ((i = $(rm x);;)) do :; done
        deny [blocked_commands:rm] echo $(case x in a) rm x;; esac)
        deny [blocked_commands:rm] echo $(ls # )⏎rm x)
        "#,
    );
}

#[test]
fn every_branch_and_body() {
    world(NAMES).checks(
        r#"
        deny [blocked_commands:rm] true || rm x
        deny [blocked_commands:rm] ls & rm x
        deny [blocked_commands:rm] if false; then :; elif :; then rm x; fi
        deny [blocked_commands:rm] if a; then :; else if b; then :; else rm x; fi > f; fi
        deny [blocked_commands:rm] if [[ a ]] then rm x; fi
        deny [blocked_commands:rm] while false; do rm x; done
        deny [blocked_commands:rm] until rm x; do :; done
        deny [blocked_commands:rm] select a in b; do rm x; done
        deny [blocked_commands:rm] case a in b) ;& c) rm x ;;& esac
        deny [blocked_commands:rm] f() { rm x; }
        deny [blocked_commands:rm] function f ( rm x )
        deny [blocked_commands:rm] ((rm x) ; (ls))
        deny [blocked_commands:rm] ! rm x
        deny [blocked_commands:rm] !(rm x)
        deny [blocked_commands:rm] time -p rm x
        deny [blocked_commands:rm] ls | time -f %e rm x
        deny [blocked_commands:rm] coproc rm x
        deny [blocked_commands:rm] coproc A { rm x; }
        deny [blocked_commands:rm] { ls; } |& rm x
        deny [blocked_commands:rm] if a; then rm() { :; }; fi; rm x
        deny [blocked_commands:rm] (rm() { :; }); rm x
        deny [blocked_commands:rm] rm() { :; }; command rm x
        deny [blocked_commands:rm] rm() { :; }; unset -f rm; rm x
        deny [blocked_commands:rm] rm() { :; }; sh -c 'rm x'
        deny [blocked_commands:rm] f() { "$@"; }; f rm x
        deny [blocked_commands:rm] alias ll='rm -f'⏎ll x
        deny [blocked_commands:rm] hash -p /bin/rm ll; ll x
        "#,
    );
}

#[test]
fn shells_and_their_input() {
    world(NAMES).checks(
        r#"
        deny [blocked_commands:rm] eval 'rm x'
        deny [blocked_commands:rm] eval -- rm "$x"
        deny [blocked_commands:rm] builtin eval "eval 'rm x'"
        deny [blocked_commands:rm] trap 'rm x' EXIT
        deny [blocked_commands:kill] sh -c 'true | kill -l'
        deny [blocked_commands:rm] bash -euo pipefail -lc -- 'dash -c "rm x"'
        deny [blocked_commands:rm] bash --rcfile f -O extglob -c 'eval "$1"' -- 'rm x'
        deny [blocked_commands:rm] sh -c '"$0" x' rm
        deny [blocked_commands:rm] sh -c '$*' _ rm x
        deny [blocked_commands:rm] sh -c '${2:-rm x}' _ a
        deny [blocked_commands:rm] echo rm x | sh
        deny [blocked_commands:rm] echo -ne 'ls\n\0162m x' | bash -s a
        deny [blocked_commands:rm] printf '%s\n' ls 'rm x' | tee f | cat | sudo sh
        deny [blocked_commands:rm] printf -- '%b 100%%' '\x72m' | sh -
        deny [blocked_commands:rm] { echo -n r; echo m x; } | (sh)
        deny [blocked_commands:rm] sh <<E⏎rm $x⏎E
        deny [blocked_commands:rm] cat <<'E' | bash⏎rm x⏎E
        deny [blocked_commands:rm] bash <<< 'rm x'
        deny [blocked_commands:rm] bash /dev/stdin <<< 'rm x'
        deny [blocked_commands:rm] sh < <(echo rm x)
        deny [blocked_commands:rm] bash <(echo rm x)
        deny [blocked_commands:rm] cat <(echo rm x) | sh
        deny [blocked_commands:rm] source <(echo rm x)
        deny [blocked_commands:rm] . /dev/stdin <<< 'rm x'
        deny [blocked_commands:rm] fish -c 'rm x'
        "#,
    );
}

#[test]
fn launchers() {
    world(NAMES).checks(
        r#"
        deny [blocked_commands:rm] env -i -u A - B=1 rm x
        deny [blocked_commands:rm] env -S 'A=1 rm' x
        deny [blocked_commands:rm] env --split='rm\_x'
        deny [blocked_commands:rm] timeout -k 1 --signal KILL 5s nice -n 5 nohup stdbuf -o L setsid -f rm x
        deny [blocked_commands:rm] nice -10 rm x
        deny [blocked_commands:rm] sudo -Eu root -- A=1 rm x
        deny [blocked_commands:rm] sudo -i <<< 'rm x'
        deny [blocked_commands:rm] su - root -c 'rm x'
        deny [blocked_commands:rm] runuser -u me -- rm x
        deny [blocked_commands:rm] command -p rm x
        deny [blocked_commands:rm] exec -a ls rm x
        deny [blocked_commands:rm] ls | xargs rm
        deny [blocked_commands:rm] xargs -0 -n 1 -P4 rm -f
        deny [blocked_commands:rm] xargs -I % sh -c 'rm %'
        deny [blocked_commands:rm] xargs -i rm {}
        deny [blocked_commands:rm] parallel -j 2 rm ::: a b
        deny [blocked_commands:rm] parallel -q rm {}
        deny [blocked_commands:rm] find . -exec ls {} \; -execdir rm {} +
        deny [blocked_commands:rm] find a b -ok sh -c 'rm "$1"' _ {} ';'
        deny [blocked_commands:rm] fd -e o -x rm
        deny [blocked_commands:rm] flock -w 1 lock rm x
        deny [blocked_commands:rm] flock lock -c 'rm x'
        deny [blocked_commands:rm] watch -n 1 'ls; rm x'
        deny [blocked_commands:rm] busybox rm x
        deny [blocked_commands:rm] jobs -x rm x
        deny [blocked_commands:rm] compgen -C 'rm x' a
        deny [blocked_commands:rm] setarch -R rm x
        deny [blocked_commands:rm] /lib64/ld-linux-x86-64.so.2 --library-path /l /bin/rm x
        deny [blocked_commands:rm] strace -fo log chroot /mnt rm x
        deny [blocked_commands:rm] bwrap --ro-bind / / --dev /dev rm x
        deny [blocked_commands:rm] uv run --with a rm x
        deny [blocked_commands:rm] tmux -L a new -d -s b 'rm x'
        deny [blocked_commands:rm] git -c alias.x='!rm x' x
        deny [blocked_commands:rm] git submodule foreach 'rm x'
        deny [blocked_commands:rm] git rebase -x 'rm x' main
        deny [blocked_commands:rm] ssh -p 22 host -t 'ls; rm x'
        deny [blocked_commands:rm] ssh host <<E⏎rm x⏎E
        deny [blocked_commands:rm] docker exec -it -u root box rm x
        deny [blocked_commands:rm] docker compose -f a.yml exec -T web rm x
        deny [blocked_commands:rm] docker container run --rm -v a:b --name n alpine rm x
        deny [blocked_commands:rm] docker run --entrypoint rm alpine x
        deny [blocked_commands:rm] kubectl -n a exec p -c b -- rm x
        deny [blocked_commands:rm] echo 'rm x' | at now
        "#,
    );
}

#[test]
fn what_only_run_time_can_tell() {
    world(NAMES).checks(
        r#"
        defer $tool x
        defer a=r; b=m; $a$b x
        defer $(echo rm) x
        defer /bin/r? x
        defer /bin/r[m] x
        defer "$dir"/ls
        defer sudo $options ls
        defer eval "$(cat f)"
        defer eval *
        defer sh -c "ls $x"
        defer sh -c 'ls; ('
        defer echo `(`
        defer cat <<E⏎$(⏎E
        defer echo cm0geAo= | base64 -d | sh
        defer echo 'ls\nrm x' | sh
        defer printf '%c%c x' r m | sh
        defer echo * | sh
        defer { cat f; echo ls; } | sh
        defer if a; then echo ls; fi | sh
        defer echo rm x > >(sh)
        defer bash
        defer sh script.sh
        defer . ./env.sh
        defer echo rm | xargs env
        defer find /bin -exec {} x \;
        defer cp /bin/rm tool; ./tool x
        defer sh -c 'while :; do "$1"; shift; done' _ ls rm
        defer sh -c 'set -e -- rm; $1 x' _ ls
        defer a='b[$(rm x)]'; echo $((a))
        defer let 'a[$(rm x)]'
        defer printf -v 'a[`rm x`]' b
        defer [[ 'a[$(rm x)]' -eq 1 ]]
        defer PS4='$(rm x)'; set -x; ls
        defer echo ${a@P}
        defer sh -c '"$1" x' _ /bin/r?
        defer compgen -W '$(rm x)'
        defer BASH_CMDS[a]=/bin/rm; a x
        defer env 'BASH_FUNC_f%%=() { rm x; }' bash -c f
        defer bash --rcfile f -ic :
        defer echo ${ rm x; }
        "#,
    );
}

/// `bash -n` accepts each of these.
#[test]
fn the_corners_of_the_grammar() {
    world(NAMES).checks(
        r#"
        allow case a in c|esac) ;; (esac|in) ls;; esac; echo $(case a in c|esac) ;; esac)
        allow case in in in) ;; esac; if case a in esac then ls; fi
        allow a=([1<<2]=x [i|1]=y [(i+1)*2]=z [a[0]&1]+=w); declare -A b=([a;b]=x [a #b]=y ["]"]=z)
        allow a[i<<1]=x b[i > 0 ? 1 : 0]+=y; >f c[a[1]|2]=z ls
        allow for do in in do; do echo done; done; for [[ in a; do ls; done; function if { ls; }
        allow coproc a case a in a) ls;; esac; coproc a=1 ls do
        allow time time -p ! time ls; !  !  !  ls; ls | time ls case
        allow ls &\⏎& ls |\⏎| ls >\⏎> f; case a in a) ls;\⏎; esac
        deny [blocked_commands:rm] case a in c|esac) rm x;; esac
        deny [blocked_commands:rm] a[1<<2]=x⏎rm x
        deny [blocked_commands:rm] a[1<<2]=x rm x
        deny [blocked_commands:rm] a=([1|$(rm x)]=y)
        deny [blocked_commands:rm] echo a[1; rm x; echo ]
        deny [blocked_commands:rm] ls | time -p rm x
        syntax a=([1|2=x)
        syntax case a in esac) ;; esac
        "#,
    );
}

#[test]
fn syntax_errors() {
    let world = world(NAMES);
    world.checks(
        r#"
        syntax echo 'a
        syntax echo "a
        syntax echo $'a
        syntax echo `a
        syntax echo $(a
        syntax echo ${a
        syntax echo $[a
        syntax echo @(a
        syntax a=(b; c)
        syntax [[ a
        syntax ls )
        syntax ls >
        syntax ls |
        syntax ls | | wc
        syntax if a; then b
        syntax echo $(fi)
        "#,
    );
    assert!(
        world
            .refusal("ls\ndone")
            .message
            .starts_with("Syntax error on line 2: unexpected `done`")
    );
    assert!(world.refusal("ls\0").message.contains("NUL"));
    assert_eq!(world.check(""), "allow");
}

#[test]
fn a_refusal_is_one_line_and_points_at_the_words() {
    let world = world(NAMES);
    let pointed = |command: &'static str| &command[world.refusal(command).span.unwrap()];
    assert_eq!(pointed("echo é; sudo r'm' -f x && ls"), "r'm' -f x");
    assert_eq!(pointed("cat <<E\né $(rm x)\nE"), "rm x");
    assert_eq!(pointed("ls; sh -c 'ls; rm x' a"), "'ls; rm x'");

    let refusal = world.refusal("rm 'a b' $'\\e[2J\\n' \"$x\"");
    let line = refusal.to_string();
    assert!(
        line.starts_with(
            r"execgate: blocked `rm 'a b' '\u{1b}[2J\n' $x` by rule blocked_commands:rm: "
        ),
        "{line}"
    );
    assert_eq!(refusal.location.unwrap().to_string(), "policy.toml:4");
    assert!(
        world
            .refusal(&format!("rm {}", "é".repeat(9000)))
            .to_string()
            .len()
            < 600
    );
    assert!(
        world
            .refusal("(")
            .to_string()
            .starts_with("execgate: blocked the command by rule syntax")
    );
}

#[test]
fn switches() {
    world("enabled = false").checks("disabled ls");
    let strict = world("refuse_deferred = true");
    strict.checks("allow ls $x \n deny [deferred] $tool \n deny [deferred] rm -rf $x \n deny [deferred] ls > $x");
    assert_eq!(strict.refusal("ls; sh -c '$x'").argv, ["'$x'"]);
    world(&format!("use_shell = false\n{NAMES}")).checks(
        "allow echo $(rm x) ; rm x
         deny [blocked_commands:rm] env 'rm' #x
         deny [blocked_commands:rm] sh -c 'rm x'
         syntax echo 'a",
    );
    assert_eq!(
        split_words(r#"a 'b c' "d\"" #e *"#).unwrap(),
        ["a", "b c", "d\"", "#e", "*"]
    );
}

#[test]
fn shell_calls() {
    let call = |line: &str| shell_call(&split_words(line).unwrap());
    assert_eq!(call("bash -lc x").input, ShellInput::Command(2));
    assert_eq!(call("bash -c -l x y").input, ShellInput::Command(3));
    assert_eq!(call("bash --norc +o posix f -c").input, ShellInput::File(4));
    assert_eq!(call("bash -s x").input, ShellInput::Stdin);
    assert_eq!(call("bash --help").input, ShellInput::Nothing);
    assert!(["sh", "cargo", "ls"].map(execgate_policy::execs_in_place) == [true, true, false]);
    assert!(call("sh -i").interactive && is_shell("dash") && !is_shell("ssh"));
}
