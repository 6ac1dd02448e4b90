//! A response's list of items, and the stream events that tell of each change to it.

use std::collections::VecDeque;

use axum::response::sse::Event;
use callsign::{Json, Metadata};
use serde::Serialize;

use super::wire::{Item, Text};

pub(super) fn json(value: &impl Serialize) -> Json {
    // The types of this module hold nothing that could fail to serialize.
    Json::of(value).unwrap_or_else(|_| None::<Json>.into())
}

pub(super) struct Output {
    pub(super) items: Vec<Item>,
    /// The place of the message that is being written, and its text so far.
    writing: Option<(usize, String)>,
    /// Events with a lower number are not wanted. None of them are, if nobody streams.
    first_wanted: u64,
    sequence: u64,
    pub(super) events: VecDeque<Event>,
}

impl Output {
    pub(super) fn new(first_wanted: Option<u64>) -> Self {
        let first_wanted = first_wanted.unwrap_or(u64::MAX);
        Self {
            items: Vec::new(),
            writing: None,
            first_wanted,
            sequence: 0,
            events: VecDeque::new(),
        }
    }

    pub(super) fn is_streamed(&self) -> bool {
        self.first_wanted != u64::MAX
    }

    pub(super) fn emit<I: IntoIterator<Item = (&'static str, Json)>>(
        &mut self,
        kind: &str,
        fields: impl FnOnce(&Self) -> I,
    ) {
        if self.sequence >= self.first_wanted {
            let mut data: Metadata = fields(self).into_iter().collect();
            data.extend([("type", Json::from(kind)), ("sequence_number", self.sequence.into())]);
            self.events.push_back(Event::default().event(kind).data(Json::from(data).as_str()));
        }
        self.sequence += 1;
    }

    /// Tells of something within an item.
    pub(super) fn emit_in<const N: usize>(
        &mut self,
        place: usize,
        kind: &str,
        fields: impl FnOnce() -> [(&'static str, Json); N],
    ) {
        self.emit(kind, |output| {
            [("output_index", place.into()), ("item_id", output.items[place].id().into())]
                .into_iter()
                .chain(fields())
        });
    }

    fn emit_item(&mut self, place: usize, kind: &str) {
        self.emit(kind, |output| {
            [("output_index", place.into()), ("item", json(&output.items[place]))]
        });
    }

    pub(super) fn add(&mut self, item: Item) -> usize {
        let place = self.items.len();
        self.items.push(item);
        self.emit_item(place, "response.output_item.added");
        place
    }

    pub(super) fn finish(&mut self, place: usize, item: Item) {
        self.items[place] = item;
        self.emit_item(place, "response.output_item.done");
    }

    /// Adds to the message that is being written, or to a new one with this id.
    pub(super) fn write(&mut self, id: impl FnOnce() -> String, delta: &str) {
        if delta.is_empty() {
            return;
        }
        let (place, text) = self.writing.take().unwrap_or_else(|| {
            let place = self.add(Item::message(id(), "in_progress", None));
            self.emit_in(place, "response.content_part.added", || {
                [first_part(), ("part", json(&Text::new("")))]
            });
            (place, String::new())
        });
        self.emit_in(place, "response.output_text.delta", || {
            [first_part(), ("delta", delta.into()), no_logprobs()]
        });
        self.writing = Some((place, text + delta));
    }

    /// Ends a message with the text that was recorded, of which any start may have been written.
    pub(super) fn write_whole(&mut self, id: impl FnOnce() -> String, text: &str) {
        let written = self.writing.as_ref().map_or("", |(_, written)| written);
        self.write(id, text.strip_prefix(written).unwrap_or_default());
        if let Some((place, _)) = self.writing.take() {
            self.close_message(place, "completed", text);
        }
    }

    /// Ends a message that the model did not finish.
    pub(super) fn break_off(&mut self) {
        if let Some((place, text)) = self.writing.take() {
            self.close_message(place, "incomplete", &text);
        }
    }

    /// Empties the latest message, an answer that was refused, so that it is not read as the answer.
    pub(super) fn retract(&mut self) {
        if let Some(Item::Message { status, content, .. }) = self.items.last_mut() {
            (*status, *content) = ("incomplete", Vec::new());
        }
    }

    fn close_message(&mut self, place: usize, status: &'static str, text: &str) {
        self.emit_in(place, "response.output_text.done", || {
            [first_part(), ("text", text.into()), no_logprobs()]
        });
        self.emit_in(place, "response.content_part.done", || {
            [first_part(), ("part", json(&Text::new(text)))]
        });
        self.finish(place, Item::message(self.items[place].id().to_owned(), status, Some(text)));
    }
}

fn first_part() -> (&'static str, Json) {
    ("content_index", 0.into())
}

fn no_logprobs() -> (&'static str, Json) {
    ("logprobs", Vec::<Json>::new().into())
}
