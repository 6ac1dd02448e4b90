//! Puts streamed calls together.
//!
//! In OpenAI's streams `index` alone says which call a fragment belongs to. Other servers leave it
//! out, keep it at 0 or count fragments with it; they repeat ids and names, make up a new id for
//! each fragment, or send a name late. So index, id, name and the argument text decide together.

use std::collections::HashMap;

use crate::wire::turn::WireCall;

pub(super) struct Fragment {
    pub(super) index: Option<i64>,
    pub(super) call: WireCall,
}

#[derive(Default)]
pub(super) struct Calls {
    slots: Vec<Slot>,
    /// The slot that each index, and each id under an index, last meant.
    by_index: HashMap<i64, usize>,
    by_id: HashMap<(Option<i64>, String), usize>,
    current: Option<usize>,
}

#[derive(Default)]
struct Slot {
    index: Option<i64>,
    call: WireCall,
    nesting: Nesting,
    /// The slot whose index or id this one came under.
    follows: Option<usize>,
    /// The name came again after the arguments had ended: an echo, unless more arguments follow.
    named_again: Option<WireCall>,
}

/// Follows argument text far enough to tell when its object has ended.
#[derive(Default)]
struct Nesting {
    depth: usize,
    in_string: bool,
    escaped: bool,
    closed: bool,
}

impl Nesting {
    fn feed(&mut self, text: &str) {
        for byte in text.bytes() {
            match byte {
                _ if self.escaped => self.escaped = false,
                b'\\' if self.in_string => self.escaped = true,
                b'"' => self.in_string = !self.in_string,
                b'{' if !self.in_string => (self.depth, self.closed) = (self.depth + 1, false),
                b'}' if !self.in_string => {
                    (self.depth, self.closed) = (self.depth.saturating_sub(1), self.depth == 1)
                }
                _ => {}
            }
        }
    }
}

fn id_of(call: &WireCall) -> Option<&String> {
    call.id.as_ref().filter(|id| !id.is_empty())
}

impl Slot {
    fn is_blank(&self) -> bool {
        self.call.arguments.text.trim().is_empty()
    }

    /// Whether `next`, which came under this call's index or id, is part of another call.
    fn ends_before(&self, next: &WireCall, is_tool: &dyn Fn(&str) -> bool) -> bool {
        let (name, text) = (&self.call.name, next.arguments.text.trim_start());
        let new_id = id_of(&self.call).zip(id_of(next)).is_some_and(|(old, new)| old != new);
        if self.nesting.closed && (text.starts_with('{') || new_id && !name.is_empty()) {
            return true;
        }
        if name.is_empty() {
            return new_id && !self.is_blank() && text.starts_with('{');
        }
        if next.name.is_empty() {
            return false;
        }
        if *name == next.name {
            return new_id && (self.is_blank() || text.is_empty());
        }
        let is_split_name = self.is_blank()
            && !new_id
            && (!is_tool(name) || is_tool(&format!("{name}{}", next.name)));
        !is_split_name
    }

    fn add(&mut self, next: WireCall) {
        let call = &mut self.call;
        if self.nesting.closed && call.name == next.name && !next.name.is_empty() {
            self.named_again = Some(WireCall {
                id: next.id.clone(),
                name: next.name.clone(),
                ..WireCall::default()
            });
        }
        if id_of(call).is_none() && next.id.is_some() {
            call.id = next.id;
        }
        if call.name != next.name {
            call.name += &next.name;
        }
        call.signature = call.signature.take().or(next.signature);
        call.arguments.parsed |= next.arguments.parsed;
        call.arguments.text += &next.arguments.text;
        self.nesting.feed(&next.arguments.text);
    }

    /// Whether this only repeats `earlier`, as servers do that send each call whole at the end.
    fn echoes(&self, earlier: &Self) -> bool {
        let same_id =
            id_of(&self.call).is_some() && self.call.id == earlier.call.id && self.index.is_some();
        earlier.nesting.closed
            && self.call.arguments.text == earlier.call.arguments.text
            && (self.call.name.is_empty() || same_id && self.call.name == earlier.call.name)
    }
}

impl Calls {
    pub(super) fn push(
        &mut self,
        Fragment { index, call }: Fragment,
        is_tool: &dyn Fn(&str) -> bool,
    ) {
        if call.id.is_none()
            && call.name.is_empty()
            && call.arguments.text.is_empty()
            && call.signature.is_none()
        {
            return;
        }
        let key = id_of(&call).map(|id| (index, id.clone()));
        let by_index = index.map_or(self.current, |index| self.by_index.get(&index).copied());
        let found = key.as_ref().and_then(|key| self.by_id.get(key).copied()).or(by_index);
        let place = match found {
            Some(place) if !self.slots[place].ends_before(&call, is_tool) => place,
            _ => {
                let header = found.and_then(|place| self.slots[place].named_again.take());
                let header = header.filter(|header| {
                    call.name.is_empty() && (key.is_none() || call.id == header.id)
                });
                self.slots.push(Slot {
                    index,
                    call: header.unwrap_or_default(),
                    follows: found,
                    ..Slot::default()
                });
                self.slots.len() - 1
            }
        };
        self.slots[place].add(call);
        self.current = Some(place);
        self.by_index.extend(index.map(|index| (index, place)));
        self.by_id.extend(id_of(&self.slots[place].call).map(|id| ((index, id.clone()), place)));
    }

    /// Whether every call has a name and arguments that have come to their end.
    pub(super) fn are_closed(&self) -> bool {
        let mut nesting = Nesting::default();
        let named = self.slots.iter().filter(|slot| !slot.call.name.is_empty()).count();
        let ends = self.slots.iter().filter(|slot| {
            nesting.feed(&slot.call.arguments.text);
            nesting.closed && !slot.is_blank()
        });
        ends.count() == named && (nesting.closed || self.slots.is_empty())
    }

    /// The calls, in the order of their indexes. What never got a name belongs to the call before it.
    pub(super) fn finish(self) -> Vec<WireCall> {
        let mut kept: Vec<Slot> = Vec::new();
        let mut owners: Vec<usize> = Vec::new();
        for slot in self.slots {
            let followed = slot.follows.map(|place| owners[place]);
            let nameless = slot.call.name.is_empty();
            match followed.or(owners.last().copied()) {
                Some(owner) if followed.is_some() && slot.echoes(&kept[owner]) => {
                    owners.push(owner)
                }
                Some(owner)
                    if nameless
                        && (followed.is_some()
                            || !kept[owner].nesting.closed
                            || slot.is_blank()) =>
                {
                    let owner_slot = &mut kept[owner];
                    // Some servers open a call with `{}`, and then send its arguments.
                    if owner_slot.call.arguments.text == "{}" && !slot.is_blank() {
                        owner_slot.call.arguments = Default::default();
                    }
                    owner_slot.add(slot.call);
                    owners.push(owner);
                }
                _ => {
                    owners.push(kept.len());
                    kept.push(slot);
                }
            }
        }
        if kept.iter().all(|slot| slot.index.is_some()) {
            kept.sort_by_key(|slot| slot.index);
        }
        kept.into_iter().map(|slot| slot.call).collect()
    }
}
