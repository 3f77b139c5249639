"""The smallest agent on the OpenHands SDK: one model, at the URL given, and the terminal tool."""

import os
import sys

from openhands.sdk import LLM, Agent, Conversation, Tool  # type: ignore[import-not-found]
from openhands.tools.terminal import TerminalTool  # type: ignore[import-not-found]

llm = LLM(model="openai/scripted", base_url=sys.argv[1], api_key="unused")
conversation = Conversation(agent=Agent(llm=llm, tools=[Tool(name=TerminalTool.name)]), workspace=os.getcwd())
conversation.send_message("go")
conversation.run()
conversation.close()
