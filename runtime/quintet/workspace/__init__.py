"""The folder that a run works in.

workspaces.py   what a host holds: it opens a Folder for each run, and prunes snapshots
folder.py       one run's view of the files: the lock, snapshots, diffs and undo
finder.py       glob, and grep where there is no ripgrep
git.py          running git on a repository that is not trusted
files/          single files and their paths
snapshots/      records of the whole workspace
commands/       shell lines, background jobs and checks
"""
