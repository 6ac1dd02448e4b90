//! Statements that only read.

use std::ops::Range;

use rusqlite::types::FromSql;
use rusqlite::{Connection, OptionalExtension, Params, Row, ToSql, params_from_iter};

use super::error::Result;
use crate::rows::Id;
use crate::select::{Param, Select};

/// Every row, as a tuple.
pub(super) fn all<T>(connection: &Connection, sql: &str, params: impl Params) -> Result<Vec<T>>
where
    T: for<'a> TryFrom<&'a Row<'a>, Error = rusqlite::Error>,
{
    let mut statement = connection.prepare_cached(sql)?;
    Ok(statement.query_map(params, |row| row.try_into())?.collect::<Result<_, _>>()?)
}

/// The only column of every row.
pub(super) fn column<T: FromSql>(
    connection: &Connection,
    sql: &str,
    params: impl Params,
) -> Result<Vec<T>> {
    Ok(all(connection, sql, params)?.into_iter().map(|(value,)| value).collect())
}

/// The only column of the first row.
pub(super) fn value<T: FromSql>(
    connection: &Connection,
    sql: &str,
    params: impl Params,
) -> Result<Option<T>> {
    Ok(connection.prepare_cached(sql)?.query_row(params, |row| row.get(0)).optional()?)
}

/// How many events a run has.
pub(super) fn length(connection: &Connection, run: Id) -> Result<i64> {
    let sql = "SELECT position + 1 FROM events WHERE run = ?1 ORDER BY position DESC LIMIT 1";
    Ok(value(connection, sql, [run])?.unwrap_or(0))
}

/// The runs whose events are not all listed, with the positions of those that are not.
pub(super) fn behind(connection: &Connection) -> Result<Vec<(Id, Range<i64>)>> {
    let marks: Vec<(Id, i64)> = all(connection, "SELECT run, position FROM behind", [])?;
    marks.into_iter().map(|(run, from)| Ok((run, from..length(connection, run)?))).collect()
}

pub(super) fn any_behind(connection: &Connection) -> Result<bool> {
    Ok(value::<i64>(connection, "SELECT 1 FROM behind LIMIT 1", [])?.is_some())
}

pub(super) fn last_seq(connection: &Connection) -> Result<i64> {
    Ok(value(connection, "SELECT seq FROM events ORDER BY seq DESC LIMIT 1", [])?.unwrap_or(0))
}

pub(super) fn events(connection: &Connection, run: Id, from: i64) -> Result<Vec<(i64, String)>> {
    let sql =
        "SELECT position, body FROM events WHERE run = ?1 AND position >= ?2 ORDER BY position";
    all(connection, sql, (run, from))
}

pub(super) fn run_by_key(connection: &Connection, key: &[u8]) -> Result<Option<Id>> {
    value(connection, "SELECT id FROM runs WHERE key = ?1", [key])
}

pub(super) fn entry(connection: &Connection, table: &str, key: &str) -> Result<Option<Vec<u8>>> {
    let sql = "SELECT value FROM entries WHERE name = ?1 AND key = ?2";
    value(connection, sql, [table.as_bytes(), key.as_bytes()])
}

pub(super) fn records(connection: &Connection, select: &Select) -> Result<Vec<String>> {
    column(connection, &select.sql, bound(&select.params))
}

/// `ToSql` is not implemented here, because its method differs between the versions of rusqlite
/// that this crate accepts.
pub(super) fn bound(params: &[Param]) -> impl Params {
    params_from_iter(params.iter().map(|param| match param {
        Param::Int(number) => number as &dyn ToSql,
        Param::Id(id) => id,
    }))
}
