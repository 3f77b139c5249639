//! The relay changes nothing but secrets: an agent sees the same as it does bare.

use execgate_tests::each_backend;

use super::{agent, bare_agent, plant};

#[track_caller]
fn expect_as_bare(code: &str, expected: &str) {
    each_backend(|s| {
        plant(s);
        assert_eq!(bare_agent(s, code).output().expect_code(0).stdout, expected);
        assert_eq!(agent(s, code).output().expect_code(0).stdout, expected);
    });
}

#[test]
fn statuses_bytes_and_their_order() {
    let code = "
print([start(text).wait() for text in ['true', 'exit 7', 'kill -TERM $$', 'kill -KILL $$']])
data = bytes(range(256)) * 9000
print(sp.run(['bash', '-c', 'cat'], input=data, capture_output=True).stdout == data)
print(start('echo 1; echo 2 >&2; echo 3', stderr=sp.STDOUT).communicate()[0].split())
p = start('exec yes'); p.stdout.readline(); p.stdout.close(); print(p.wait())
print(start('echo lost', stdout=open('/dev/full', 'w'), stderr=sp.DEVNULL).wait())";
    expect_as_bare(code, "[0, 7, -15, -9]\nTrue\n['1', '2', '3']\n-13\n1\n");
}

#[test]
fn a_file_is_complete_when_the_shell_has_exited() {
    let code = "
for _ in range(20):
    start('seq 20000; sleep 600 &', stdout=open('out', 'w'), stderr=sp.STDOUT, start_new_session=True).wait()
    assert open('out').read().endswith('20000\\n')";
    expect_as_bare(code, "");
}

#[test]
fn a_prompt_is_not_held_back_and_a_closed_stream_ends() {
    let code = "
ours, theirs = os.pipe()
p = start(f'printf q7Z; read a; echo $a >&{theirs}; exec >&- {theirs}>&-; read', stdin=sp.PIPE, pass_fds=[theirs])
os.close(theirs); print(read(p.stdout.fileno(), 'q7Z'))
p.stdin.write('yes\\n'); p.stdin.flush(); print(read(ours), repr(p.stdout.read())); p.stdin.close(); p.wait()";
    expect_as_bare(code, "q7Z\nyes\n ''\n");
}

#[test]
fn the_session_and_the_group_are_those_that_the_agent_chose() {
    let code = "
ids = 'cut -d\" \" -f5,6 /proc/self/stat'
print(start(ids).communicate()[0] == f'{os.getpgrp()} {os.getsid(0)}\\n')
p = start(ids, start_new_session=True); print(p.communicate()[0] == f'{p.pid} {p.pid}\\n')
pid, m = in_terminal('bash', '-c', ids); print(read(m) == f'{pid} {pid}\\r\\n')";
    expect_as_bare(code, "True\nTrue\nTrue\n");
}

#[test]
fn a_signal_arrives_once_whether_it_is_sent_to_the_process_or_the_group() {
    let code = "
open('count.py', 'w').write('''
import signal
queued = {signal.SIGRTMIN, signal.SIGRTMIN + 1}
signal.pthread_sigmask(signal.SIG_BLOCK, queued); print(flush=True)
print(list(iter(lambda: signal.sigwait(queued) - signal.SIGRTMIN, 1)))''')
for send in os.kill, os.killpg:
    p = start('exec python3 count.py', start_new_session=True); p.stdout.readline()
    send(p.pid, signal.SIGRTMIN); os.kill(p.pid, signal.SIGRTMIN + 1); print(p.stdout.read(), end='')
p = start('echo; exec sleep 600'); p.stdout.readline(); p.kill(); print(p.wait(), repr(p.stdout.read()))
p = start('echo; read', stdin=sp.PIPE, preexec_fn=os.setpgrp); p.stdout.readline()
os.killpg(p.pid, signal.SIGTSTP); print(os.WIFSTOPPED(os.waitpid(p.pid, os.WUNTRACED)[1]))
os.killpg(p.pid, signal.SIGCONT); p.communicate('\\n'); print(p.returncode)";
    expect_as_bare(code, "[0]\n[0]\n-9 ''\nTrue\n0\n");
}

#[test]
fn a_command_can_end_its_own_group() {
    let code = "
p = start('trap \"kill 0\" EXIT; sleep 600 & until grep -qx sleep /proc/$!/comm; do :; done; echo last', start_new_session=True, stderr=sp.STDOUT)
print(p.communicate()[0], p.returncode)";
    expect_as_bare(code, "last\n -15\n");
}

#[test]
fn a_terminal_echoes_interrupts_resizes_and_hangs_up() {
    let code = "
import fcntl, struct, termios
status = lambda pid: os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1])
pid, m = in_terminal('bash', '-c', 'read -sp Password: a < /dev/tty; echo; read -p Name: b; echo $a $b; stty size')
read(m, 'Password:'); os.write(m, b'one\\r'); seen = read(m, 'Name:')
fcntl.ioctl(m, termios.TIOCSWINSZ, struct.pack('4H', 33, 99, 0, 0)); os.write(m, b'twx\\x7fo\\r')
print('one' in seen, read(m).splitlines()[1:], status(pid))
pid, m = in_terminal('bash', '-c', 'trap \"stty size; exit\" WINCH; echo up; while sleep .01; do :; done'); read(m, 'up\\r\\n')
fcntl.ioctl(m, termios.TIOCSWINSZ, struct.pack('4H', 44, 88, 0, 0)); print(read(m).strip())
pid, m = in_terminal('bash', '-c', 'echo up; read'); read(m, 'up'); os.write(m, b'\\x03'); print(status(pid))
pid, m = in_terminal('bash', '-c', 'echo up; exec sleep 600'); read(m, 'up\\r\\n'); os.close(m); print(status(pid))
m, slave = pty.openpty(); os.write(m, b'early\\n\\x04'); read(m, 'early\\r\\n')
p = start('cat', stdin=slave, stdout=slave, stderr=slave); os.close(slave); print(repr(read(m)), p.wait())";
    expect_as_bare(
        code,
        "False ['one two', '33 99'] 0\n44 88\n-2\n-1\n'early\\r\\n' 0\n",
    );
}

#[test]
fn an_interactive_shell_controls_its_jobs() {
    let code = "
pid, m = in_terminal('bash', '--norc')
os.write(m, b'sh -c \"echo u\"\\'\\'\"p; exec sleep 600\"\\n'); read(m, 'up\\r'); os.write(m, b'\\x1a'); read(m, 'Stopped')
os.write(m, b'kill -9 %1; exec sh -c \"exit 5\"\\n'); read(m); print(os.waitstatus_to_exitcode(os.waitpid(pid, 0)[1]))";
    expect_as_bare(code, "5\n");
}
