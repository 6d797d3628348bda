"""The agents that ship with activemem, a folder for each."""
