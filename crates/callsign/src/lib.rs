//! A runtime for the tool calls of LLM agents.
