//! The report's charts, as SVG.

use std::collections::BTreeMap;

use plotters::coord::Shift;
use plotters::prelude::*;

use crate::analysis::{Estimate, Use};
use crate::{Error, Result, Time};

const SIZE: (u32, u32) = (540, 280);
const ACCENT: RGBColor = RGBColor(37, 99, 235);
const MUTED: RGBColor = RGBColor(148, 163, 184);
const GRID: RGBColor = RGBColor(232, 236, 241);
const INK: RGBColor = RGBColor(71, 85, 105);

/// More names than this would cover each other.
const MAX_NAMES: usize = 8;

type Drawn = Result<(), DrawingAreaErrorKind<std::io::Error>>;

fn svg(
    size: (u32, u32),
    draw: impl FnOnce(&DrawingArea<SVGBackend, Shift>) -> Drawn,
) -> Result<String> {
    let mut text = String::new();
    let area = SVGBackend::with_string(&mut text, size).into_drawing_area();
    draw(&area).and_then(|()| area.present()).map_err(|error| Error::Export(error.into()))?;
    drop(area);
    Ok(text)
}

fn font() -> TextStyle<'static> {
    ("sans-serif", 15).into_font().color(&INK)
}

/// For each day, its sessions and those of them that loaded a skill.
pub(super) fn over_time(days: &BTreeMap<i64, (u64, u64)>) -> Result<String> {
    let (first, last) =
        (days.keys().next().map_or(0, |it| *it), days.keys().last().map_or(0, |it| *it));
    let most = days.values().map(|(all, _)| *all).max().unwrap_or(0);
    svg(SIZE, |area| {
        let mut chart = ChartBuilder::on(area);
        chart.margin(12).margin_right(36).x_label_area_size(24).y_label_area_size(44);
        let mut chart = chart.build_cartesian_2d(
            first as f64 - 1.0..last as f64 + 1.0,
            0.0..most as f64 * 1.1 + 1.0,
        )?;
        let date =
            |day: &f64| if day.fract() == 0.0 { Time::date_of(*day as i64) } else { String::new() };
        let mut mesh = chart.configure_mesh();
        mesh.disable_x_mesh()
            .max_light_lines(0)
            .bold_line_style(GRID)
            .axis_style(MUTED)
            .label_style(font());
        let whole = |it: &f64| if it.fract() == 0.0 { it.to_string() } else { String::new() };
        mesh.x_labels(5).y_labels(5).x_label_formatter(&date).y_label_formatter(&whole).draw()?;
        // Gaps of less than a pixel would come out uneven.
        let half = if last - first > 60 { 0.5 } else { 0.4 };
        for (day, (all, loading)) in days {
            let bar = |height, color: RGBColor| {
                Rectangle::new(
                    [(*day as f64 - half, 0.0), (*day as f64 + half, height as f64)],
                    color.filled(),
                )
            };
            chart.draw_series([bar(*all, MUTED), bar(*loading, ACCENT)])?;
        }
        Ok(())
    })
}

pub(super) fn rate_and_cost(skills: &[Use]) -> Result<String> {
    let point = |row: &Use| {
        Some(((row.tokens_per_session, row.load_rate? * 100.0), row.text("skill").to_owned()))
    };
    let mut points = Vec::from_iter(skills.iter().filter_map(point));
    points.sort_by(|a, b| b.0.0.total_cmp(&a.0.0));
    let widest = points.first().map_or(1.0, |(at, _)| at.0.max(1.0)) * 1.3;
    svg(SIZE, |area| {
        let mut chart = ChartBuilder::on(area);
        let mut chart = chart
            .margin(12)
            .x_label_area_size(40)
            .y_label_area_size(44)
            .build_cartesian_2d(0.0..widest, -3.0..104.0)?;
        let mut mesh = chart.configure_mesh();
        mesh.max_light_lines(0)
            .bold_line_style(GRID)
            .axis_style(MUTED)
            .label_style(font())
            .x_labels(6)
            .y_labels(6);
        mesh.x_desc("tokens in every session").x_label_formatter(&|it| format!("{it:.0}"));
        mesh.y_label_formatter(&|it| format!("{it:.0}%")).draw()?;
        chart.draw_series(
            points.iter().map(|(at, _)| Circle::new(*at, 4, ACCENT.mix(0.75).filled())),
        )?;
        let mut named = Vec::<(f64, f64)>::new();
        for (at, name) in &points {
            let is_free = named
                .iter()
                .all(|it| (it.0 - at.0).abs() > widest / 4.0 || (it.1 - at.1).abs() > 7.0);
            if is_free && named.len() < MAX_NAMES {
                named.push(*at);
                chart.draw_series([
                    EmptyElement::at(*at) + Text::new(name.clone(), (7, -6), font())
                ])?;
            }
        }
        Ok(())
    })
}

/// A small picture of each, all on one scale with zero in the middle.
pub(super) fn intervals(estimates: &[Option<Estimate>]) -> Result<Vec<String>> {
    let reach =
        estimates.iter().flatten().map(|it| it.low.abs().max(it.high.abs())).fold(1e-9, f64::max)
            * 1.05;
    let picture = |estimate: &Option<Estimate>| {
        let Some(Estimate { difference, low, high, .. }) = *estimate else {
            return Ok(String::new());
        };
        svg((240, 20), |area| {
            let mut chart = ChartBuilder::on(area).build_cartesian_2d(-reach..reach, -1.0..1.0)?;
            chart.draw_series([
                PathElement::new([(0.0, -1.0), (0.0, 1.0)], MUTED),
                PathElement::new([(low, 0.0), (high, 0.0)], ACCENT.stroke_width(2)),
            ])?;
            chart.draw_series([Circle::new((difference, 0.0), 4, ACCENT.filled())]).map(drop)
        })
    };
    estimates.iter().map(picture).collect()
}
