/** Raw pixels by rows, with 1 to 4 bytes each: grey, grey and alpha, RGB or RGBA. */
export interface Pixels {
  data: Uint8Array | Uint8ClampedArray;
  width: number;
  height: number;
}

/** A path, a data URL, the bytes of a file, or raw pixels. */
export type ImageSource = string | Uint8Array | Pixels;

export type ContentPart =
  | { type: 'text'; text: string }
  | { type: 'image'; image: ImageSource }
  | { type: 'image_url'; image_url: { url: string } };

/** A chat message in OpenAI's shape. Other fields reach the chat template as they are. */
export interface Message {
  role: string;
  content?: string | null | readonly ContentPart[];
  name?: string;
  tool_call_id?: string;
  tool_calls?: readonly {
    id: string;
    type: 'function';
    function: { name: string; arguments: string };
  }[];
}
