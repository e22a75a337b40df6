"""The AcceptanceActor: verifiers, then the gate's report."""
